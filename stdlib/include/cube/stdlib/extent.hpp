#pragma once

#include <cube/core.hpp>

namespace cube {

/// The argument for an `Extent`, with what the host knows of its use.
struct ExtentArgument {
  ExtentArgument(std::size_t size, std::size_t largest = INT64_MAX, std::size_t lanes = 16)
      : value(size), largest_dividend(largest), width(lanes) {}

  /// The number itself.
  std::size_t value;
  /// Under 2^31, dividing takes only 32 bits.
  std::size_t largest_dividend;
  /// The kernel is specialized on the factors that the value shares with this.
  std::size_t width;
  /// And on whether it is 1, unless this is cleared.
  bool specializes_one = true;
};

/// A length, a stride or an offset in a kernel, with what is known of it while tracing. As a
/// parameter it comes with a multiplier, so that dividing by it takes no division.
class CUBE_API Extent {
public:
  template <std::integral I>
  Extent(I size) : value_(size), multiple_(static_cast<std::size_t>(size)), is_known_(true) {}
  /// Vectors stay whole across it only if it is promised to be a `multiple` of their width.
  template <class T>
  Extent(const Var<T>& size, std::size_t multiple = 1) : value_(size), multiple_(multiple) {}

  /// The number itself.
  [[nodiscard]] const Var<usize>& value() const { return value_; }
  /// The greatest divisor of `width` that is known to divide it.
  [[nodiscard]] u32 shared_factor(u32 width) const;
  /// Whether it is known to be `size`.
  [[nodiscard]] bool is(std::size_t size) const { return is_known_ && multiple_ == size; }

  /// The product, with what is known of both.
  [[nodiscard]] Extent operator*(const Extent& other) const;
  friend Var<usize> operator/(const Var<usize>& dividend, const Extent& divisor) {
    return divisor.divide(dividend);
  }
  friend Var<usize> operator%(const Var<usize>& dividend, const Extent& divisor) {
    return dividend - divisor.divide(dividend) * divisor.value_;
  }

private:
  friend Parameter<Extent>;

  struct Multiplier {
    Var<u64> factor;
    Var<u32> shift;
    bool is_wide;
  };

  [[nodiscard]] Var<usize> divide(const Var<usize>& dividend) const;

  Var<usize> value_;
  /// The value itself, if that is known.
  std::size_t multiple_;
  bool is_known_ = false;
  std::shared_ptr<const Multiplier> multiplier_;
};

template <>
struct CUBE_API Parameter<Extent> {
  static void bind(Binder& binder, const ExtentArgument& argument);
  static Extent declare(const ExtentArgument& argument);
};

/// One for each axis, outermost first.
using Extents = std::vector<Extent>;
/// A coordinate on each axis, outermost first.
using Coordinates = std::vector<Var<usize>>;

} // namespace cube
