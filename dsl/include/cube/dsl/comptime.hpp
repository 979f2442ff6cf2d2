#pragma once

#include <utility>

namespace cube {

/// A kernel parameter whose value is known while tracing. Each value gets its own compiled kernel.
template <class T>
class Comptime {
public:
  constexpr Comptime(T value) : value_(std::move(value)) {}

  /// The value.
  constexpr operator const T&() const { return value_; }
  /// The value, where it would not convert by itself.
  constexpr const T& operator*() const { return value_; }
  /// The value's members.
  constexpr const T* operator->() const { return &value_; }

private:
  T value_;
};

} // namespace cube
