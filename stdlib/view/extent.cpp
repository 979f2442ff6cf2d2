// A dividend n under 2^(w-1) is divided by d as `mul_hi(2 n, ceil(2^(w-1+s) / d)) >> s`, where 2^s
// is the least power of two that is not below d.

#include <cube/stdlib/extent.hpp>

#include <numeric>

namespace cube {
namespace {

bool is_wide(const ExtentArgument& argument) {
  return std::max(argument.value, argument.largest_dividend) > INT32_MAX;
}

bool is_trivial(const ExtentArgument& argument) {
  return argument.value == 0 || (argument.value == 1 && argument.specializes_one);
}

std::size_t multiple_of(const ExtentArgument& argument) {
  return is_trivial(argument) ? argument.value : std::gcd(argument.value, argument.width);
}

} // namespace

u32 Extent::shared_factor(u32 width) const { return static_cast<u32>(std::gcd(multiple_, width)); }

Extent Extent::operator*(const Extent& other) const {
  if (is(1)) return other;
  if (other.is(1)) return *this;
  if (is_known_ && other.is_known_) return multiple_ * other.multiple_;
  return {Var<usize>(value_ * other.value_), multiple_ * other.multiple_};
}

Var<usize> Extent::divide(const Var<usize>& dividend) const {
  if (!multiplier_) return dividend / value_;
  const auto& [factor, shift, wide] = *multiplier_;
  if (wide) return cast<usize>(mul_hi(cast<u64>(dividend) << 1, factor) >> shift);
  return mul_hi(cast<u32>(dividend) << 1, cast<u32>(factor)) >> shift;
}

void Parameter<Extent>::bind(Binder& binder, const ExtentArgument& argument) {
  if (argument.value > INT64_MAX)
    throw Error("an extent is under 2^63, not " + std::to_string(argument.value));
  binder.comptime(std::tuple(is_trivial(argument), is_wide(argument), multiple_of(argument)));
  if (is_trivial(argument)) return;
  __extension__ using Wide = unsigned __int128;
  const auto shift = static_cast<u32>(std::bit_width(argument.value - 1));
  const Wide power = Wide{1} << ((is_wide(argument) ? 63 : 31) + shift);
  binder.bind<Var<usize>>(argument.value);
  binder.bind<Var<u64>>(static_cast<u64>((power - 1) / argument.value + 1));
  binder.bind<Var<u32>>(shift);
}

Extent Parameter<Extent>::declare(const ExtentArgument& argument) {
  if (is_trivial(argument)) return argument.value;
  Extent extent(cube::declare<Var<usize>>(0), multiple_of(argument));
  extent.multiplier_ = std::make_shared<Extent::Multiplier>(Extent::Multiplier{
      cube::declare<Var<u64>>(0), cube::declare<Var<u32>>(0), is_wide(argument)});
  return extent;
}

} // namespace cube
