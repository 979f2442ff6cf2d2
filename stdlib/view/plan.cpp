#include "stdlib/shapes.hpp"

#include <cube/stdlib/view_argument.hpp>

namespace cube::detail {
namespace {

[[noreturn]] void refuse(const Shape& shape, const std::string& cause) {
  throw Error("a view of shape " + to_string(shape) + ' ' + cause);
}

} // namespace

ViewPlan::ViewPlan(Shape shape, std::optional<Shape> strides, u32 width) : width_(width) {
  const bool is_plain = !strides || *strides == Strided(shape, std::nullopt, SIZE_MAX).strides;
  steps_.push_back(
      {is_plain ? Kind::plain : Kind::strided, std::move(shape), is_plain ? Shape() : *strides});
  vectorize(width);
}

void ViewPlan::vectorize(u32 width) {
  if (width < 1 || width > max_vector_width || volume(shape()) % width != 0) {
    throw Error("a tensor of " + std::to_string(volume(shape())) +
                " elements has no view of width " + std::to_string(width) + "; use a width up to " +
                std::to_string(max_vector_width) + " that divides the number");
  }
  width_ = width;
}

void ViewPlan::reshape(const Shape& to) {
  if (volume(to) != volume(shape())) refuse(shape(), "cannot be reshaped to " + to_string(to));
  if (steps_.back().kind == Kind::plain) steps_.pop_back();
  steps_.push_back({Kind::plain, to, {}});
}

void ViewPlan::permute(const Shape& axes) {
  Strided permuted(shape(), std::nullopt, SIZE_MAX);
  permuted.permute(axes);
  steps_.push_back({Kind::permuted, permuted.shape, axes});
}

void ViewPlan::broadcast(const Shape& to) {
  Strided(shape(), std::nullopt, SIZE_MAX).broadcast(to);
  steps_.push_back({Kind::broadcast, to, {}});
}

void ViewPlan::slice(const Shape& start, const Shape& size) {
  bool fits = start.size() == shape().size() && size.size() == start.size();
  for (std::size_t axis = 0; fits && axis < start.size(); ++axis)
    fits = start[axis] <= shape()[axis] && size[axis] <= shape()[axis] - start[axis];
  if (!fits) refuse(shape(), "has no slice of " + to_string(size) + " from " + to_string(start));
  steps_.push_back({Kind::sliced, size, start});
}

void ViewPlan::untile(const Shape& to, const Shape& tile) {
  bool fits = tile.size() == to.size() && volume(tile) != 0;
  Shape padded;
  for (std::size_t axis = 0; fits && axis < to.size(); ++axis)
    padded.insert(padded.end(), {divide_up(to[axis], tile[axis]), tile[axis]});
  if (!fits || volume(padded) != volume(shape()))
    refuse(shape(), "is not " + to_string(to) + " in whole tiles of " + to_string(tile));
  steps_.push_back({Kind::tiled, to, tile});
}

void ViewPlan::swizzle(Swizzle swizzle) {
  const u64 reach = u64{swizzle.base} + swizzle.bits;
  if (reach > 31 || volume(shape()) % (u64{1} << reach) != 0)
    refuse(shape(), "cannot be swizzled in groups of 2^" + std::to_string(reach));
  steps_.push_back(
      {Kind::swizzled, {volume(shape())}, {swizzle.bits, swizzle.base, swizzle.shift}});
}

Region ViewPlan::region(const Buffer<u8>& source, std::size_t element_bytes) const {
  Strided layout({source.size() / element_bytes}, std::nullopt, SIZE_MAX);
  std::size_t first = 0;
  for (const Step& step : steps_) {
    if (step.kind == Kind::strided || (step.kind == Kind::plain && layout.is_contiguous())) {
      layout = {step.shape, step.kind == Kind::plain ? std::nullopt : std::optional(step.sizes),
                SIZE_MAX};
    } else if (step.kind == Kind::permuted) {
      layout.permute(step.sizes);
    } else if (step.kind == Kind::broadcast) {
      layout.broadcast(step.shape);
    } else if (step.kind == Kind::sliced) {
      first =
          std::inner_product(step.sizes.begin(), step.sizes.end(), layout.strides.begin(), first);
      layout = {step.shape, layout.strides, SIZE_MAX};
    } else {
      break;
    }
  }
  return {source.slice(std::min(first * element_bytes, source.size()), source.size()),
          element_bytes, layout.shape, layout.strides};
}

bool ViewPlan::is_identity(bool is_flat) const {
  return steps_.size() == 1 && steps_[0].kind == Kind::plain && (is_flat || shape().size() == 1);
}

std::size_t ViewPlan::largest_volume() const {
  std::size_t largest = 0;
  for (const Step& step : steps_) largest = std::max(largest, volume(step.shape));
  return largest;
}

void ViewPlan::bind(Binder& binder, bool is_flat) const {
  const std::size_t length = is_flat || shape().empty() ? volume(shape()) : shape().back();
  if (length % width_ != 0)
    refuse(shape(), "has no vectors of " + std::to_string(width_) + " along its last axis");
  binder.comptime(std::pair(width_, is_identity(is_flat) ? 0 : steps_.size()));
  if (is_identity(is_flat)) return;
  const std::size_t largest = largest_volume();
  // A broadcast has more positions than its source, and `usize` must hold them.
  binder.bind<Var<usize>>(largest);
  for (const Step& step : steps_) {
    binder.comptime(std::pair(step.kind, step.shape.size()));
    for (const std::size_t size : step.shape)
      binder.bind<Extent>(ExtentArgument(size, largest, width_));
    if (!step.has_run_time_sizes()) {
      binder.comptime(step.sizes);
      continue;
    }
    for (const std::size_t size : step.sizes)
      binder.bind<Extent>(ExtentArgument(size, largest, width_));
  }
}

std::vector<SharedLayout> ViewPlan::declare(bool is_flat) const {
  if (is_identity(is_flat)) return {};
  const std::size_t largest = largest_volume();
  cube::declare<Var<usize>>(largest);
  const auto extents = [&](const Shape& sizes) {
    Extents result;
    for (const std::size_t size : sizes)
      result.push_back(cube::declare<Extent>(ExtentArgument(size, largest, width_)));
    return result;
  };
  std::vector<SharedLayout> layouts;
  for (const Step& step : steps_) {
    const Extents source = layouts.empty() ? Extents() : layouts.back()->shape();
    const Extents to = extents(step.shape);
    const bool takes_index =
        step.kind == Kind::plain || step.kind == Kind::tiled || step.kind == Kind::swizzled;
    if (takes_index && !layouts.empty() && source.size() != 1)
      layouts.push_back(flat_layout(source));
    const auto size = [&](std::size_t i) { return static_cast<u32>(step.sizes[i]); };
    switch (step.kind) {
    case Kind::plain: layouts.push_back(plain_layout(to)); break;
    case Kind::strided: layouts.push_back(strided_layout(to, extents(step.sizes))); break;
    case Kind::permuted: layouts.push_back(permuted_layout(source, step.sizes)); break;
    case Kind::broadcast: layouts.push_back(broadcast_layout(source, to)); break;
    case Kind::sliced: layouts.push_back(slice_layout(extents(step.sizes), to)); break;
    case Kind::tiled: layouts.push_back(tiled_layout(to, step.sizes)); break;
    case Kind::swizzled:
      layouts.push_back(swizzled_layout(to[0], {size(0), size(1), size(2)}));
      break;
    }
  }
  return layouts;
}

} // namespace cube::detail
