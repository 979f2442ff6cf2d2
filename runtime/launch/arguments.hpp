#pragma once

#include "ir/specialization.hpp"

#include <cube/runtime/binder.hpp>

#include <string>
#include <vector>

namespace cube::detail {

/// Sizes from here on need a 64-bit `usize`.
inline constexpr u64 wide_index_from = u64{1} << 31U;

/// What a `Binder` has collected.
struct Arguments {
  struct Span {
    Memory memory;
    bool writable;
  };

  /// Where one of the kernel's own parameters ends.
  struct End {
    std::size_t key;
    std::size_t parameters;
    /// Of a pointer to it.
    const std::type_info* type;
  };

  /// All that the compiled kernel depends on.
  std::string key;
  /// Whether `key` holds only in this process.
  bool is_local = false;
  /// Whether equal keys may stand for different kernels, which only tracing tells apart.
  bool is_partial = false;
  std::vector<End> ends;
  std::vector<ir::Parameter> parameters;
  /// The run-time values: a scalar's bits, or a buffer's address and length.
  std::vector<u64> slots;
  std::vector<Span> buffers;
  /// With the slot of each, in which the device finds a pointer to it.
  std::vector<std::pair<std::size_t, MappedTensor>> tensor_maps;
  bool wide_index = false;
  /// What is wrong with the first bad argument.
  std::string problem;

  template <class T>
  void add_key(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>);
    key.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
  }
};

} // namespace cube::detail
