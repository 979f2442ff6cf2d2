#pragma once

// LLVM's APFloat as the reference for rounding.

#include <cube/cube.hpp>

namespace cube::reference {

enum class Operation : u8 { add, subtract, multiply, divide, remainder, fused, minimum, maximum };

u64 compute_bits(Operation operation, DType type, u64 a, u64 b, u64 c);
/// The language's `cast`, between any two integer or float types.
u64 cast_bits(DType from, DType to, u64 bits);

template <class T>
u64 to_bits(T value) {
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
T from_bits(u64 bits) {
  return std::bit_cast<std::array<T, 8 / sizeof(T)>>(bits)[0];
}

template <class F>
F compute(Operation operation, F a, F b, F c) {
  return from_bits<F>(compute_bits(operation, dtype_of<F>, to_bits(a), to_bits(b), to_bits(c)));
}

template <class To, class From>
To convert(From value) {
  return from_bits<To>(cast_bits(dtype_of<From>, dtype_of<To>, to_bits(value)));
}

} // namespace cube::reference
