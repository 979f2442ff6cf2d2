#pragma once

#include <cube/dsl/slice.hpp>

#include <algorithm>
#include <iterator>
#include <memory>
#include <vector>

namespace cube {

class Device;
class Stream;

namespace detail {

class Backend;

/// A range of bytes on a device, and a share in the allocation that it lies in.
struct CUBE_API Memory {
  Backend* device = nullptr;
  std::shared_ptr<void> owner;
  u64 address = 0;
  std::size_t bytes = 0;
  bool is_read_only = false;

  void read(void* to) const;
  void write(const void* from, std::size_t count, std::size_t element_bytes) const;
  [[nodiscard]] Memory slice(std::size_t begin, std::size_t end, std::size_t element_bytes) const;
  [[nodiscard]] bool overlaps(const Memory& other) const {
    return device == other.device && std::max(address, other.address) <
                                         std::min(address + bytes, other.address + other.bytes);
  }
  /// Throws unless the range is a whole number of aligned vectors.
  void check_view(DType type, i64 width) const;
};

template <class R, class T>
concept RangeOf = requires(const R& range) {
  std::end(range);
  requires std::same_as<std::iter_value_t<decltype(std::begin(range))>, T>;
};

/// Calls `use(pointer, count)` with the elements of `range` side by side in memory.
template <class T, class R, class Fn>
auto with_contiguous(const R& range, Fn&& use) {
  if constexpr (std::contiguous_iterator<decltype(std::begin(range))>) {
    return use(std::to_address(std::begin(range)),
               static_cast<std::size_t>(std::end(range) - std::begin(range)));
  } else {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, u8, T>> copy;
    for (const T value : range) copy.push_back(value);
    return use(copy.data(), copy.size());
  }
}

} // namespace detail

/// Elements in a device's memory. Copies of a `Buffer` share the memory, which lasts as long as one
/// of them does or a kernel uses it.
template <class T>
class Buffer {
  static_assert(std::is_same_v<typename detail::Stored<T>::Scalar, Lane<T>>,
                "a Buffer holds plain elements; a Buffer<T> binds to a Slice<Atomic<T>>");

public:
  /// A buffer of no elements, on no device.
  Buffer() = default;
  explicit Buffer(detail::Memory memory, u32 width = 1)
      : memory_(std::move(memory)), width_(width) {}

  /// The number of elements; of vectors, if the elements are vectors.
  [[nodiscard]] std::size_t size() const { return memory_.bytes / element_bytes(); }
  /// The bytes of all its elements.
  [[nodiscard]] std::size_t size_bytes() const { return memory_.bytes; }
  /// Lanes in one element.
  [[nodiscard]] u32 width() const { return width_; }

  /// Waits for the work on all streams of the device, and gives the scalars.
  [[nodiscard]] std::vector<Lane<T>> read() const {
    constexpr bool is_bool = std::is_same_v<Lane<T>, bool>;
    std::vector<std::conditional_t<is_bool, u8, Lane<T>>> values(memory_.bytes / sizeof(Lane<T>));
    memory_.read(values.data());
    if constexpr (is_bool) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Waits for the work on all streams of the device, and replaces every scalar.
  template <detail::RangeOf<Lane<T>> R>
  void write(const R& values) const {
    detail::with_contiguous<Lane<T>>(values, [&](const void* data, std::size_t count) {
      memory_.write(data, count, sizeof(Lane<T>));
    });
  }

  /// The elements from `begin` up to `end`, in the same memory.
  [[nodiscard]] Buffer slice(std::size_t begin, std::size_t end) const {
    return Buffer(memory_.slice(begin, end, element_bytes()), width_);
  }

  /// Whether the two have a byte in common.
  template <class U>
  [[nodiscard]] bool overlaps(const Buffer<U>& other) const {
    return memory_.overlaps(memory_of(other));
  }

  /// The same memory as vectors, which must fill it and be aligned.
  [[nodiscard]] Buffer<Vector<Lane<T>>> vectorized(std::integral auto width) const {
    memory_.check_view(dtype_of<T>, static_cast<i64>(width));
    return Buffer<Vector<Lane<T>>>(memory_, static_cast<u32>(width));
  }

  /// The same memory as scalars `U`, which must fill it and be aligned.
  template <class U>
  [[nodiscard]] Buffer<U> as() const {
    memory_.check_view(detail::Stored<U>::dtype, detail::Stored<U>::lanes);
    return Buffer<U>(memory_);
  }

private:
  friend const detail::Memory& memory_of(const Buffer& buffer) { return buffer.memory_; }

  [[nodiscard]] std::size_t element_bytes() const { return sizeof(Lane<T>) * width_; }

  detail::Memory memory_;
  u32 width_ = 1;
};

/// Stands for a buffer in `inspect` and `compile`: aligned, and overlapping no other.
template <class T>
class BufferDescription {
public:
  explicit BufferDescription(std::size_t size)
      : layout_({nullptr, nullptr, 0, size * sizeof(Lane<T>)}) {}
  explicit BufferDescription(Buffer<T> layout) : layout_(std::move(layout)) {}

  /// The same as vectors of `width` lanes.
  [[nodiscard]] BufferDescription<Vector<Lane<T>>> vectorized(std::integral auto width) const {
    return BufferDescription<Vector<Lane<T>>>(layout_.vectorized(width));
  }

private:
  friend const Buffer<T>& layout_of(const BufferDescription& description) {
    return description.layout_;
  }

  /// A buffer with a size, but on no device.
  Buffer<T> layout_;
};

/// Describes a buffer of `size` elements.
template <class T>
BufferDescription<T> describe(std::size_t size) {
  return BufferDescription<T>(size);
}

} // namespace cube
