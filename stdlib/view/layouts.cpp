#include <cube/stdlib/layout.hpp>

#include <functional>
#include <numeric>

namespace cube {

using detail::check_rank;

namespace {

/// A stock layout is its shape and two functions.
class Stock final : public Layout {
public:
  using Map = std::function<Coordinates(const Coordinates&)>;
  using Runs = std::function<LaneRun(u32)>;

  Stock(Extents extents, Map mapping, Runs runs)
      : shape_(std::move(extents)), map_(std::move(mapping)), runs_(std::move(runs)) {}

  [[nodiscard]] Extents shape() const override { return shape_; }
  [[nodiscard]] Coordinates map(const Coordinates& point) const override { return map_(point); }
  [[nodiscard]] LaneRun run(u32 width) const override {
    return shape_.empty() ? LaneRun() : runs_(width);
  }

private:
  Extents shape_;
  Map map_;
  Runs runs_;
};

SharedLayout stock(const Extents& shape, Stock::Map map, Stock::Runs runs) {
  return std::make_shared<Stock>(shape, std::move(map), std::move(runs));
}

class Chain final : public Layout {
public:
  Chain(SharedLayout first, SharedLayout second)
      : first_(std::move(first)), second_(std::move(second)) {}

  [[nodiscard]] Extents shape() const override { return first_->shape(); }
  [[nodiscard]] Coordinates map(const Coordinates& point) const override {
    return second_->map(between(point));
  }

  [[nodiscard]] Var<bool> contains(const Coordinates& point) const override {
    const Coordinates middle = between(point);
    return first_->contains(point) & detail::is_inside(middle, second_->shape(), 1) &
           second_->contains(middle);
  }

  [[nodiscard]] LaneRun run(u32 width) const override {
    const LaneRun outer = first_->run(width);
    const Extents middle = second_->shape();
    // A run must not straddle the end of the second layout.
    return outer.repeats || middle.empty() ? outer
                                           : second_->run(middle.back().shared_factor(outer.lanes));
  }

private:
  [[nodiscard]] Coordinates between(const Coordinates& point) const {
    Coordinates middle = first_->map(point);
    check_rank(middle.size(), second_->shape().size());
    return middle;
  }

  SharedLayout first_;
  SharedLayout second_;
};

Extent volume(const Extents& shape) {
  Extents products{1};
  for (const Extent& extent : shape) products.push_back(products.back() * extent);
  return products.back();
}

Coordinates unravel(const Var<usize>& index, const Extents& shape) {
  Coordinates point(shape.size());
  Var<usize> rest = index;
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    point[axis] = rest % shape[axis];
    rest = rest / shape[axis];
  }
  if (!point.empty()) point[0] = rest;
  return point;
}

void check_sizes(const char* what, const Shape& sizes, std::size_t least, std::size_t most) {
  if (sizes.size() >= least && sizes.size() <= most &&
      std::count(sizes.begin(), sizes.end(), 0) == 0)
    return;
  throw Error(std::string("the ") + what + ' ' + detail::to_string(sizes) + " does not suit " +
              std::to_string(most) + " axes, or has an extent of 0");
}

/// The row-major number of the box of `sizes` that `point` lies in.
Var<usize> box_number(const Coordinates& point, const Extents& shape, const Shape& sizes) {
  Var<usize> number = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != 0) number *= (shape[axis].value() + (sizes[axis] - 1)) / sizes[axis];
    number += point[axis] / sizes[axis];
  }
  return number;
}

} // namespace

SharedLayout strided_layout(const Extents& shape, const Extents& strides) {
  if (strides.size() != shape.size())
    throw Error("a strided layout needs one stride for each axis");
  const auto map = [strides](const Coordinates& point) {
    Var<usize> index = 0;
    for (std::size_t axis = 0; axis < point.size(); ++axis)
      index += point[axis] * strides[axis].value();
    return Coordinates{index};
  };
  return stock(shape, map, [strides](u32 width) -> LaneRun {
    if (strides.back().is(0)) return {width, true};
    for (std::size_t axis = 0; axis + 1 < strides.size(); ++axis)
      width = strides[axis].shared_factor(width);
    return {strides.back().is(1) ? width : 1};
  });
}

SharedLayout plain_layout(const Extents& shape) {
  Extents inward;
  for (std::size_t axis = shape.size(); axis-- > 0;)
    inward.push_back(inward.empty() ? Extent(1) : inward.back() * shape[axis + 1]);
  return strided_layout(shape, {inward.rbegin(), inward.rend()});
}

SharedLayout flat_layout(const Extents& source) {
  return stock(
      {volume(source)}, [source](const Coordinates& index) { return unravel(index[0], source); },
      [source](u32 width) -> LaneRun {
        if (source.size() <= 1) return {source.empty() ? 1 : width};
        return {source.back().shared_factor(width)};
      });
}

SharedLayout permuted_layout(const Extents& source, const Shape& axes) {
  Shape in_order(source.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), in_order.begin(), in_order.end())) {
    throw Error(detail::to_string(axes) + " does not name each of " +
                std::to_string(source.size()) + " axes once");
  }
  Extents shape;
  for (const std::size_t axis : axes) shape.push_back(source[axis]);
  const auto map = [axes](const Coordinates& point) {
    Coordinates result(point.size());
    for (std::size_t axis = 0; axis < point.size(); ++axis) result[axes[axis]] = point[axis];
    return result;
  };
  return stock(shape, map,
               [axes](u32 width) { return LaneRun{axes.back() + 1 == axes.size() ? width : 1}; });
}

SharedLayout broadcast_layout(const Extents& source, const Extents& shape) {
  if (shape.size() < source.size()) throw Error("a broadcast cannot drop axes");
  const auto map = [source](const Coordinates& point) {
    Coordinates result;
    for (const Extent& extent : source) {
      const Var<usize>& coordinate = point[point.size() - source.size() + result.size()];
      result.push_back(select(extent.value() == 1, 0, coordinate));
    }
    return result;
  };
  return stock(shape, map, [source](u32 width) -> LaneRun {
    if (source.empty() || source.back().is(1)) return {width, true};
    return {source.back().shared_factor(width)};
  });
}

SharedLayout slice_layout(const Extents& start, const Extents& shape) {
  if (start.size() != shape.size()) throw Error("a slice needs a start and an extent on each axis");
  const auto map = [start](const Coordinates& point) {
    Coordinates result;
    for (const Extent& first : start) result.push_back(point[result.size()] + first.value());
    return result;
  };
  return stock(shape, map,
               [start](u32 width) { return LaneRun{start.back().shared_factor(width)}; });
}

SharedLayout tiled_layout(const Extents& shape, const Shape& tile) {
  check_sizes("tile", tile, shape.size(), shape.size());
  const auto map = [shape, tile](const Coordinates& point) {
    Var<usize> index = box_number(point, shape, tile);
    for (std::size_t axis = 0; axis < tile.size(); ++axis)
      index = index * tile[axis] + point[axis] % tile[axis];
    return Coordinates{index};
  };
  return stock(shape, map, [tile](u32 width) {
    return LaneRun{static_cast<u32>(std::gcd(width, tile.back()))};
  });
}

SharedLayout swizzled_layout(const Extent& size, Swizzle swizzle) {
  if (swizzle.shift == 0 || u64{swizzle.bits} + swizzle.base + swizzle.shift > 31)
    throw Error("a swizzle needs a shift of 1 or more, and must stay within 31 bits");
  const auto map = [swizzle](const Coordinates& index) {
    return Coordinates{index[0] ^
                       (index[0] >> swizzle.shift & ((1U << swizzle.bits) - 1) << swizzle.base)};
  };
  return stock({size}, map,
               [swizzle](u32 width) { return LaneRun{std::gcd(width, 1U << swizzle.base)}; });
}

SharedLayout chained_layout(SharedLayout first, SharedLayout second) {
  return std::make_shared<Chain>(std::move(first), std::move(second));
}

SharedLayout tensor_scale_layout(const Extent& size) { return strided_layout({size}, {0}); }

SharedLayout block_scale_layout(const Extents& shape, const Shape& block) {
  check_sizes("block", block, 1, shape.size());
  Shape sizes(shape.size() - block.size(), 1);
  sizes.insert(sizes.end(), block.begin(), block.end());
  return stock(
      {volume(shape)},
      [shape, sizes](const Coordinates& index) {
        return Coordinates{box_number(unravel(index[0], shape), shape, sizes)};
      },
      [shape, sizes](u32 width) {
        if (shape.size() > 1) width = shape.back().shared_factor(width);
        return LaneRun{static_cast<u32>(std::gcd(width, sizes.back())), true};
      });
}

} // namespace cube
