#pragma once

// A family is one operation on the shapes of real models. Its work is replayed as a graph, which
// goes through enough copies of its buffers that no cache holds them. Each result names its
// problem, and peers.py gives that to PyTorch.

#include "../harness.hpp"

#include <cube/algorithm.hpp>

namespace bench {

/// `make()` gives the work on a new copy of so many `bytes`.
Result time_in_graph(const Settings& settings, std::size_t bytes,
                     const std::function<Work()>& make);

inline std::size_t shrunk(const Settings& settings, std::size_t size, std::size_t multiple = 1) {
  return settings.shrink == 1
             ? size
             : std::max<std::size_t>(size / settings.shrink / multiple, 1) * multiple;
}

/// Up to `count` positions below `size`, from the first to the last.
std::vector<cube::u32> spread_positions(std::size_t size, std::size_t count);

template <class T>
cube::TensorBuffer<T> random_tensor(const cube::Device& device, const cube::Shape& shape,
                                    cube::u32 seed) {
  const std::size_t size =
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  return {random_buffer<T>(device, size, seed), shape};
}

template <class T>
cube::TensorBuffer<T> copy_of(const cube::Device& device, const cube::TensorBuffer<T>& tensor) {
  return {copy_of(device, tensor.buffer()), tensor.shape(), tensor.strides()};
}

template <class T>
std::vector<cube::f64> read_numbers(const cube::Buffer<T>& buffer) {
  std::vector<cube::f64> numbers;
  numbers.reserve(buffer.size());
  for (const T number : buffer.read()) numbers.push_back(static_cast<cube::f64>(number));
  return numbers;
}

/// `stem_1x2x3`.
std::string name_with(const std::string& stem, const cube::Shape& sizes);

void add_matmul_families(std::vector<Benchmark>& all);
void add_attention_families(std::vector<Benchmark>& all);
void add_algorithm_families(std::vector<Benchmark>& all);

} // namespace bench
