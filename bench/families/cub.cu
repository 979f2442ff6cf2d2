// The peer `cub`, which families.py compiles with nvcc. With a null `scratch`, each call only gives
// the bytes that it needs.

#include <cub/cub.cuh>

namespace {

struct IsUnder {
  float bound;
  __device__ bool operator()(float x) const { return x < bound; }
};

} // namespace

extern "C" {

int cub_sort(void* scratch, size_t* bytes, cudaStream_t stream, int size, const unsigned* keys,
             unsigned* sorted_keys, const unsigned* values, unsigned* sorted_values) {
  if (values == nullptr)
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, keys, sorted_keys, size, 0, 32, stream);
  return cub::DeviceRadixSort::SortPairs(scratch, *bytes, keys, sorted_keys, values, sorted_values,
                                         size, 0, 32, stream);
}

int cub_sort_rows(void* scratch, size_t* bytes, cudaStream_t stream, int size, const unsigned* keys,
                  unsigned* sorted_keys, int rows, const int* starts) {
  return cub::DeviceSegmentedSort::StableSortKeys(scratch, *bytes, keys, sorted_keys, size, rows,
                                                  starts, starts + 1, stream);
}

int cub_select(void* scratch, size_t* bytes, cudaStream_t stream, int size, const float* numbers,
               float* kept, int* count, float bound) {
  return cub::DeviceSelect::If(scratch, *bytes, numbers, kept, count, size, IsUnder{bound}, stream);
}

int cub_scan(void* scratch, size_t* bytes, cudaStream_t stream, int size, const float* numbers,
             float* sums) {
  return cub::DeviceScan::InclusiveSum(scratch, *bytes, numbers, sums, size, stream);
}
}
