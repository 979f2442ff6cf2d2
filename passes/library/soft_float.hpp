#pragma once

// Correctly rounded f32 and f64 operations for a device that may flush subnormals and may round
// `fma` twice. They rely on its `+`, `-` and `*` of normal numbers. Its division and square root
// give only first guesses, which may be wrong by 2^-21.

#include "passes/expr.hpp"

namespace cube::ir::soft {

/// The fields of an f32 or an f64.
struct Format {
  explicit Format(Type type);

  unsigned bits;
  unsigned mantissa;
  int64_t bias;
  uint64_t sign;
  uint64_t infinity;
  uint64_t least_normal;
};

/// A number without its sign, as integers: `significand * 2^(exponent - mantissa)`. The
/// significand's leading one is in place, for a subnormal too.
struct Parts {
  Expr significand;
  Expr exponent;
};

Parts split(const Expr& x);
/// `x` without its sign and its exponent: from 1 up to 2.
Expr fraction(const Parts& parts, Type type);
/// The bits of `|x|`, which compare as the magnitudes do.
Expr magnitude(const Expr& x);
/// `x`, negated where `from` is negative.
Expr flip_sign(const Expr& x, const Expr& from);

/// `a * b + c`, rounded once or twice.
Expr mad(const Expr& a, const Expr::Operand& b, const Expr::Operand& c);
/// The leading half of `x`'s digits. Products of such halves and of their rests are exact.
Expr high_half(const Expr& x);

/// The device's own operation.
template <class Op, class... Operands>
Expr guess(const Expr& a, const Operands&... others) {
  return a.with(a.ops().fold<Op>(Value(a), Value(a.like(others))..., arith::FastMathFlags::afn));
}
inline Expr guess_reciprocal(const Expr& x) { return guess<arith::DivFOp>(x.like(1), x); }
/// Whether the device's own operation will do for `op`.
bool may_guess(Operation* op);

Expr square_root(const Expr& x);
/// These take scalars.
Expr multiply(const Expr& a, const Expr& b);
Expr divide(const Expr& a, const Expr& b);
/// `remainder` if `to_nearest`, else `fmod`.
Expr remainder(const Expr& a, const Expr& b, bool to_nearest);

} // namespace cube::ir::soft
