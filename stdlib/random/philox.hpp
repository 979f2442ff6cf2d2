#pragma once

// From random words to numbers. The library's `log`, `exp` and `sin` differ between devices, and so
// does `fma`. These functions use only sums and products that are each rounded.

#include <cube/random.hpp>

namespace cube::detail {

/// A `Seed` in a kernel.
struct TracedSeed {
  BOOST_HANA_DEFINE_STRUCT(TracedSeed, (Var<u64>, key),
                           (std::variant<Var<u64>, Slice<const u64>>, sequence));
};

/// The argument for a `TracedSeed`, in a kernel that writes `output`.
std::tuple<u64, std::variant<u64, Buffer<u64>>> checked_seed(const Seed& seed,
                                                             const Buffer<u8>& output);

Var<Vector<u32>> block_of(const TracedSeed& seed, const Var<u64>& counter);

/// `a * b + c`, with the product rounded.
template <class T>
Var<T> unfused(const Var<T>& a, const Var<T>& b, const Var<T>& c) {
  const Var<T> product = a * b;
  return product + c;
}

/// The highest power's coefficient comes first.
Var<f32> polynomial(const Var<f32>& x, std::initializer_list<f32> coefficients);

Var<f32> uniform_of(const Var<u32>& word);
/// Two independent numbers, by the Box-Muller transform.
std::array<Var<f32>, 2> normals_of(const Var<u32>& radius_word, const Var<u32>& angle_word);

} // namespace cube::detail
