// As much of CUDA C++ as kernels.cu uses, with a thread of the host for each unit of one cube.

#include "cuda.hpp"

#include <atomic>
#include <barrier>
#include <cmath>
#include <cstring>
#include <thread>

namespace bench::user {
namespace cuda {

// NOLINTBEGIN(*-reserved-*): they are CUDA's
#define __global__
#define __device__
#define __shared__ static
#define __constant__ constexpr
#define __align__(bytes) alignas(bytes)

struct Axes {
  unsigned x = 0;
  unsigned y = 0;
};

thread_local Axes threadIdx, blockIdx, blockDim, gridDim;
thread_local std::barrier<>* meeting = nullptr;

using std::max, std::min;

inline void __syncthreads() { meeting->arrive_and_wait(); }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (unsigned bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1U) << (31 - bit);
  return reversed;
}
// NOLINTEND(*-reserved-*)
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline void atomicAdd(unsigned* place, unsigned x) { std::atomic_ref(*place) += x; }
inline void atomicMin(int* place, int x) {
  const std::atomic_ref shared(*place);
  for (int old = shared; x < old && !shared.compare_exchange_weak(old, x);) {
  }
}

// CUDA programmers mix `int`, `unsigned` and `float` freely.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "kernels.cu" // NOLINT(bugprone-suspicious-include)
#pragma GCC diagnostic pop

} // namespace cuda

namespace {

using Unit = std::function<void(const std::vector<cube::u64>&)>;

template <class T>
T unpacked(cube::u64 slot) {
  T value;
  std::memcpy(static_cast<void*>(&value), &slot, sizeof(T)); // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <class... Parameters>
Unit unit_of(void (*kernel)(Parameters...)) {
  return [kernel](const std::vector<cube::u64>& slots) {
    auto next = slots.begin();
    std::apply(kernel, std::tuple{unpacked<Parameters>(*next++)...});
  };
}

} // namespace

void run_on_host(const CudaCall& call, const std::vector<cube::u32>& cubes) {
#define NAMED(name)                                                                                \
  {                                                                                                \
    #name, unit_of(cuda::name)                                                                     \
  }
  static const std::map<std::string, Unit> kernels{
      NAMED(spmv_csr), NAMED(spmv_ell),  NAMED(bfs),       NAMED(sssp),    NAMED(heat),
      NAMED(life),     NAMED(fft),       NAMED(nbody),     NAMED(options), NAMED(raytrace),
      NAMED(blur),     NAMED(bilateral), NAMED(histogram), NAMED(sha1),    NAMED(hash_table),
      NAMED(search),   NAMED(kmeans),    NAMED(matmul)};
#undef NAMED
  const Unit& kernel = kernels.at(call.name);
  const cube::Grid& grid = call.grid;
  const unsigned units = grid.dim.x * grid.dim.y;
  // No kernel with a barrier returns early, so one barrier serves for the end of a cube too.
  std::barrier meeting(units);
  std::vector<std::jthread> threads;
  threads.reserve(units);
  for (unsigned unit = 0; unit < units; ++unit) {
    threads.emplace_back([&, unit] {
      cuda::meeting = &meeting;
      cuda::threadIdx = {unit % grid.dim.x, unit / grid.dim.x};
      cuda::blockDim = {grid.dim.x, grid.dim.y};
      cuda::gridDim = {grid.count.x, grid.count.y};
      for (const unsigned cube : cubes) {
        cuda::blockIdx = {cube % grid.count.x, cube / grid.count.x};
        kernel(call.arguments);
        meeting.arrive_and_wait();
      }
    });
  }
}

} // namespace bench::user
