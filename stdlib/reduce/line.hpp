#pragma once

// A line is the elements along the axis at one position of the others. A group of units shares each
// line. They combine their results as a balanced tree over their numbers, which does not depend on
// the width of a plane, so sums have the same bits on every device.

#include "stdlib/running_sum.hpp"
#include "stdlib/shapes.hpp"

#include <cube/stdlib/reduce.hpp>

namespace cube {
namespace detail {

template <class Use>
auto with_number_type(DType type, Use use) {
  return dispatch<f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64>(type, use);
}

/// The type that numbers are computed in, for a result that is stored as `output`.
DType wide_type(DType input, DType output, const Features& features);

template <class Use>
void with_wide_type(DType wide, Use use) {
  dispatch<f32, f64, i32, i64, u32, u64>(wide, use);
}

/// A buffer of any numbers, which a kernel reads or writes as `S`. `Byte` is `u8` or `const u8`.
template <class S, class Byte>
struct Numbers {
  /// Zeros unless they are `wanted`. Nothing waits for the load inside the branch.
  [[nodiscard]] Var<Vector<S>> read(const Var<usize>& index, u32 width,
                                    const Var<bool>& wanted = true) const {
    return with_number_type(type, [&]<class T>(T /*zero*/) {
      Var<Vector<T>> stored = splat(Var<T>(), width);
      cube_if (wanted) stored = bytes.template as<T>(width)[index];
      return cast<S>(stored);
    });
  }
  /// The same for lanes that lie `stride` apart. The index counts scalars.
  [[nodiscard]] Var<Vector<S>> gather(const Var<usize>& index, const Var<usize>& stride, u32 width,
                                      const Var<bool>& wanted) const {
    std::vector<Var<Vector<S>>> lanes;
    lanes.reserve(width);
    for (u32 lane = 0; lane < width; ++lane)
      lanes.push_back(read(index + lane * stride, 1, wanted));
    return concat(lanes);
  }
  void write(const Var<usize>& index, const Var<Vector<S>>& values) const {
    with_number_type(type, [&]<class T>(T /*zero*/) {
      bytes.template as<T>(values.width())[index] = cast<T>(values);
    });
  }

  DType type;
  Slice<Byte> bytes;
};

template <class S>
using Inputs = Numbers<S, const u8>;
template <class S>
using Outputs = Numbers<S, u8>;

/// How a cube's units share lines. Unit `(a * group + member) * spacing + b` works on the cube's
/// line `a * spacing + b`, so neighbouring units read neighbouring elements along any axis.
struct LinePlan {
  u32 width;
  u32 group;
  u32 spacing;
  /// The vectors that a unit holds at once.
  u32 items;
  /// Whether those of a group are the whole line.
  bool is_held;
  /// Whether every unit has all its vectors.
  bool is_exact;
  u16 units;
};

/// Where the lines of a tensor lie that is not row-major. Strides count scalars.
struct LineStrides {
  /// Of the other axes.
  Shape extents;
  Shape strides;
  std::size_t along;
};

/// A tensor of `outer` x `length` x `inner`.
struct LineShape {
  /// Copies the tensor if it is transposed, or if it overlaps `output` without being it.
  static LineShape of(const Stream& stream, const AnyAxis& input, const Buffer<u8>& output,
                      bool may_be_in_place);

  [[nodiscard]] std::size_t lines() const { return outer * inner; }
  /// A unit takes about so many `turns` of a line, and so many `neighbours` read it together.
  [[nodiscard]] LinePlan plan(const Stream& stream, u32 most_items, u32 turns = 4,
                              u32 neighbours = 32) const;
  [[nodiscard]] std::size_t cubes(const LinePlan& plan) const {
    return divide_up(lines(), plan.units / plan.group);
  }
  /// The tiles that a group holds at once.
  [[nodiscard]] std::size_t tiles(const LinePlan& plan) const {
    return divide_up(length / plan.width, std::size_t{plan.group} * plan.items);
  }

  AnyNumbers numbers;
  std::size_t outer;
  std::size_t length;
  std::size_t inner;
  std::optional<LineStrides> strides = {};
};

/// Throws unless the buffer that `what` names has so many elements.
void check_size(const char* what, const AnyNumbers& numbers, std::size_t wanted);

/// A `LineStrides` in a kernel. If `has_vectors`, a vector's lanes lie together and are aligned.
struct TracedStrides {
  BOOST_HANA_DEFINE_STRUCT(TracedStrides, (std::vector<Var<usize>>, extents),
                           (std::vector<Var<usize>>, strides), (Var<usize>, along),
                           (Comptime<bool>, has_vectors));
};

/// A `LineShape` with its plan, in a kernel.
struct LineSizes {
  BOOST_HANA_DEFINE_STRUCT(LineSizes, (Comptime<LinePlan>, plan), (Var<usize>, lines),
                           (Var<usize>, vectors), (Var<usize>, inner),
                           (std::optional<TracedStrides>, strided));
};

inline auto sizes_of(const LineShape& shape, const LinePlan& plan) {
  std::optional<std::tuple<Shape, Shape, std::size_t, bool>> strided;
  if (const auto& given = shape.strides) {
    const auto is_aligned = [&](std::size_t stride) { return stride % plan.width == 0; };
    strided.emplace(given->extents, given->strides, given->along,
                    given->along == 1 && std::ranges::all_of(given->strides, is_aligned));
  }
  return std::tuple(plan, shape.lines(), shape.length / plan.width, shape.inner, strided);
}

/// A unit's place in its line. Positions count vectors. A cube may have more units than the plan,
/// which repeat the first ones' work and must not write.
class Line {
public:
  /// `cube` numbers the cubes that have different lines. `exchanged_bytes` is the most that a unit
  /// gives to `exchange`.
  Line(const LineSizes& sizes, const Var<usize>& cube, u32 exchanged_bytes)
      : plan(sizes.plan), vectors(sizes.vectors), member(unit_pos() / plan.spacing % plan.group),
        number(cube * (plan.units / plan.group) +
               unit() / (plan.spacing * plan.group) * plan.spacing + unit_pos() % plan.spacing),
        exists(number < sizes.lines), inner_(plan.spacing == 1 ? Var<usize>(1) : sizes.inner),
        strided_(sizes.strided), memory_(spans_planes() ? plan.units * exchanged_bytes : 0) {
    if (!strided_) return;
    Var<usize> rest = number;
    for (std::size_t axis = strided_->extents.size(); axis-- > 0;) {
      start_ += rest % strided_->extents[axis] * strided_->strides[axis];
      rest /= strided_->extents[axis];
    }
  }

  /// In a row-major tensor like the input, whose lines have so many vectors.
  [[nodiscard]] Var<usize> index(const Var<usize>& position, const Var<usize>& length) const {
    return (number / inner_ * length + position) * inner_ + number % inner_;
  }
  [[nodiscard]] Var<usize> index(const Var<usize>& position) const {
    return index(position, vectors);
  }
  [[nodiscard]] Var<usize> position(const Var<usize>& tile, u32 item) const {
    return (tile * plan.items + item) * plan.group + member;
  }
  [[nodiscard]] Var<bool> has(const Var<usize>& position) const {
    return plan.is_exact ? Var<bool>(true) : exists & (position < vectors);
  }
  [[nodiscard]] Var<bool> may_write() const {
    return cube_dim() == plan.units ? Var<bool>(true) : unit_pos() < plan.units;
  }
  [[nodiscard]] Var<usize> tiles() const {
    const u32 each = plan.group * plan.items;
    return plan.is_held ? Var<usize>(1) : (vectors + (each - 1)) / each;
  }

  /// The unit's vectors of a tile; zeros where there is none.
  template <class S>
  [[nodiscard]] std::vector<Var<Vector<S>>> read(const Inputs<S>& input,
                                                 const Var<usize>& tile) const {
    std::vector<Var<Vector<S>>> values;
    values.reserve(plan.items);
    for (u32 item = 0; item < plan.items; ++item) {
      const Var<usize> at = position(tile, item);
      if (!strided_) {
        values.push_back(input.read(index(at), plan.width, has(at)));
      } else if (strided_->has_vectors) {
        values.push_back(input.read(start_ / plan.width + at, plan.width, has(at)));
      } else {
        values.push_back(input.gather(start_ + at * plan.width * strided_->along, strided_->along,
                                      plan.width, has(at)));
      }
    }
    return values;
  }

  /// Whether `holds`, on which each line's members agree, is true for any line whose units meet
  /// this one's in `exchange`. The whole cube calls it, once.
  [[nodiscard]] Var<bool> for_any_line(const Var<bool>& holds) const {
    if (plan.group == plan.units) return holds;
    if (!spans_planes()) return plane_any(holds);
    const u32 count = plan.units / plan.group;
    const Shared<u32> flags(count);
    cube_if ((member == 0) & may_write()) flags[number % count] = cast<u32>(holds);
    sync_cube();
    Var<u32> any;
    for (u32 i = 0; i < count; ++i) any |= flags[i];
    return any != 0;
  }

  /// The value of the member whose number differs by the bit `distance`. The whole cube calls it.
  template <class S>
  [[nodiscard]] Var<Vector<S>> exchange(const Var<Vector<S>>& value, u32 distance) const {
    const u32 apart = distance * plan.spacing;
    if (apart < plane_dim()) return plane_shuffle_xor(value, apart);
    const Slice<Vector<S>> all = memory_.as<S>(value.width());
    cube_if (may_write()) all[unit()] = value;
    sync_cube();
    const Var<Vector<S>> other = all[unit() ^ apart];
    sync_cube();
    return other;
  }

  /// The lanes and then the members combined, for each of them.
  template <class S, class Combine>
  [[nodiscard]] Var<S> total(const Var<Vector<S>>& lanes, Combine combine) const {
    Var<Vector<S>> value = lanes[0];
    for (u32 lane = 1; lane < lanes.width(); ++lane)
      value = combine(value, Var<Vector<S>>(lanes[lane]));
    for (u32 distance = 1; distance < plan.group; distance *= 2)
      value = combine(value, exchange(value, distance));
    return value[0];
  }

  LinePlan plan;
  Var<usize> vectors;
  Var<u32> member;
  Var<usize> number;
  Var<bool> exists;

private:
  [[nodiscard]] Var<u32> unit() const {
    return cube_dim() == plan.units ? unit_pos() : Var<u32>(unit_pos() % plan.units);
  }
  [[nodiscard]] bool spans_planes() const { return plan.spacing * plan.group > plane_dim(); }

  Var<usize> inner_;
  const std::optional<TracedStrides>& strided_;
  /// The index of the line's first scalar, if it is strided.
  Var<usize> start_;
  Shared<u8> memory_;
};

inline constexpr auto plus = []<class T>(const Var<T>& a, const Var<T>& b) -> Var<T> {
  return a + b;
};

/// A unit's sums along a line, whose error does not grow with the number of tiles.
template <class S>
class TileSums {
  using Lanes = Var<Vector<S>>;

public:
  explicit TileSums(const LinePlan& plan)
      : part(splat<S>(0, plan.width)), high_(part), is_long_(!plan.is_held) {}

  void end_tile() {
    if (is_long_) part = add_part(high_, part);
  }
  [[nodiscard]] Lanes total() const { return is_long_ ? Lanes(high_ + part) : part; }

  /// A tile's vectors are added to this.
  Lanes part;

private:
  Lanes high_;
  bool is_long_;
};

inline constexpr auto greater_of = []<class T>(const Var<T>& a, const Var<T>& b) -> Var<T> {
  return max(a, b);
};
inline constexpr auto lesser_of = []<class T>(const Var<T>& a, const Var<T>& b) -> Var<T> {
  return min(a, b);
};

} // namespace detail

template <class S, class Byte>
struct Parameter<detail::Numbers<S, Byte>> {
  static void bind(Binder& binder, const detail::AnyNumbers& numbers) {
    binder.comptime(numbers.type);
    binder.bind<Slice<Byte>>(numbers.bytes);
  }
  static detail::Numbers<S, Byte> declare(const detail::AnyNumbers& numbers) {
    return {numbers.type, cube::declare<Slice<Byte>>(numbers.bytes).unchecked()};
  }
};

} // namespace cube
