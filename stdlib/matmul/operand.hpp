#pragma once

// Reading an operand with any strides, or through a view, a tile at a time.

#include "stdlib/matmul/patches.hpp"
#include "stdlib/matmul/problem.hpp"

#include <variant>

namespace cube {
namespace detail {

struct OperandArgument {
  /// Vectors have up to `most` lanes.
  OperandArgument(const Lines& all, const AnyOperand* weights, std::size_t most)
      : lines(all), view(weights != nullptr ? weights->view.get() : nullptr),
        is_stacked(view != nullptr && weights->ends),
        runs_along(view != nullptr ? weights->is_transposed : all.runs_along()),
        outer_stride(runs_along ? all.line_stride : all.element_stride),
        inner_stride(runs_along ? all.element_stride : all.line_stride) {
    std::size_t lanes =
        std::gcd(std::min(most, 16 / size_of(all.type)), runs_along ? all.length : all.count);
    if (view == nullptr)
      lanes = inner_stride == 1 ? std::gcd(lanes, std::gcd(outer_stride, all.batch_stride)) : 1;
    if (all.patches != nullptr) lanes = std::gcd(lanes, all.patches->run());
    width = static_cast<u32>(lanes);
  }

  /// A kernel must know this, or a CPU gathers neighbouring elements one by one.
  [[nodiscard]] bool is_dense() const { return view == nullptr && inner_stride == 1; }

  const Lines& lines;
  const AnyView* view;
  /// Whether the view has a matrix for each batch, one below the other.
  bool is_stacked;
  bool runs_along;
  std::size_t outer_stride;
  std::size_t inner_stride;
  u32 width;
};

/// A vector that was read. Narrow lanes stay in their words until they are needed: a device without
/// narrow registers would unpack them beside the load, and so wait for each load in turn.
template <class T>
struct Loaded { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  /// Lanes, words of them, or a view's weights.
  using Held = std::variant<Var<Vector<T>>, Var<Vector<u32>>, Var<Vector<f32>>>;
  Held held;

  template <class S>
  [[nodiscard]] Var<Vector<S>> as() const {
    if (const auto* weights = std::get_if<2>(&held)) return cast<S>(*weights);
    const auto* words = std::get_if<1>(&held);
    return cast<S>(words != nullptr ? Var<Vector<T>>(bit_cast<T>(*words)) : std::get<0>(held));
  }

  static Loaded of_lanes(const Var<Vector<T>>& lanes) {
    return {Held(std::in_place_index<0>, lanes)};
  }
  static Loaded of_words(const Var<Vector<u32>>& words) {
    return {Held(std::in_place_index<1>, words)};
  }
  static Loaded of_weights(const Var<Vector<f32>>& weights) {
    return {Held(std::in_place_index<2>, weights)};
  }
};

/// An operand in a kernel. Its outer and inner axes are its lines and K if it `runs_along`,
/// and else the reverse.
template <class T>
struct MatmulOperand {
  bool runs_along;
  u32 width;
  /// The alternative of `Loaded` that it gives.
  std::size_t form;
  /// `inner` counts vectors. Outside, it gives zeros.
  std::function<Loaded<T>(const Var<usize>& batch, const Var<usize>& outer,
                          const Var<usize>& inner)>
      read;
};

/// The first element of this cube's tile. Rows go fastest.
inline MatmulPosition tile_of_cube(const Output& out, const MatmulConfig& config,
                                   const std::optional<TileScheduler>& groups) {
  if (groups) return group_tile(*groups);
  const Var<usize> down = (out.rows + (config.rows - 1)) / config.rows;
  const Var<usize> across = (out.columns + (config.columns - 1)) / config.columns;
  return {cube_pos() / down / across, cube_pos() % down * config.rows,
          cube_pos() / down % across * config.columns};
}

/// The grid for `tile_of_cube`.
inline Grid grid_of_tiles(const Lines& c, const MatmulConfig& config,
                          const std::optional<TileSchedule>& groups, u32 units) {
  if (groups) return groups->grid(CubeDim{units});
  return {
      CubeCount{c.batches * divide_up(c.count, config.rows) * divide_up(c.length, config.columns)},
      CubeDim{units}};
}

} // namespace detail

template <class T>
struct Parameter<detail::MatmulOperand<T>> {
  static void bind(Binder& binder, const detail::OperandArgument& operand) {
    binder.comptime(std::tuple(operand.runs_along, operand.width, operand.view != nullptr,
                               operand.is_dense(), operand.is_stacked));
    if (operand.is_stacked) binder.bind<Var<usize>>(sizes_of(operand)[0]);
    if (operand.view != nullptr) return operand.view->bind(binder, operand.width);
    binder.bind<Slice<const u8>>(operand.lines.bytes);
    binder.bind<Sizes>(sizes_of(operand));
    binder.bind<Patches>(patches_of(operand.lines, operand.width));
  }

  static detail::MatmulOperand<T> declare(const detail::OperandArgument& operand) {
    const u32 width = operand.width;
    if (operand.is_stacked) {
      const auto each = cube::declare<Var<usize>>(0);
      return {operand.runs_along, width, 2,
              [each, view = operand.view->declare(width)](Index batch, Index outer, Index inner) {
                return detail::Loaded<T>::of_weights(view.read_checked(
                    {select(outer < each, batch * each + outer, view.shape()[0]), inner}));
              }};
    }
    if (operand.view != nullptr) {
      return {operand.runs_along, width, 2,
              [view = operand.view->declare(width)](Index /*batch*/, Index outer, Index inner) {
                return detail::Loaded<T>::of_weights(view.read_checked({outer, inner}));
              }};
    }
    if (sizeof(T) < 4 && width * sizeof(T) % 4 == 0)
      return {operand.runs_along, width, 1, reader<u32>(operand, width * u32{sizeof(T)} / 4)};
    return {operand.runs_along, width, 0, reader<T>(operand, width)};
  }

private:
  using Index = const Var<usize>&;
  using Sizes = std::vector<Var<usize>>;
  using Patches = std::optional<detail::TracedPatches>;

  /// Reads each vector as `count` of `Piece`.
  template <class Piece>
  static auto reader(const detail::OperandArgument& operand, u32 count) {
    const auto vectors =
        cube::declare<Slice<const u8>>(operand.lines.bytes).unchecked().as<Piece>(count);
    const auto sizes = cube::declare<Sizes>(sizes_of(operand));
    const auto patches = cube::declare<Patches>(patches_of(operand.lines, operand.width));
    return [=, is_dense = operand.is_dense()](Index batch, Index outer, Index inner) {
      Var<Vector<Piece>> pieces = splat(Var<Piece>(), count);
      const auto index = [&](Index line, Index element) -> Var<usize> {
        return batch * sizes[2] + line * sizes[3] +
               (is_dense ? element : Var<usize>(element * sizes[4]));
      };
      const Var<bool> is_inside = (outer < sizes[0]) & (inner < sizes[1]);
      if (patches) {
        const auto place = patches->place_of(outer, inner);
        cube_if (is_inside & place.exists)
          pieces = vectors[index(place.image, place.channel) + place.offset];
      } else {
        cube_if (is_inside) pieces = vectors[index(outer, inner)];
      }
      if constexpr (std::is_same_v<Piece, T>) {
        return detail::Loaded<T>::of_lanes(pieces);
      } else {
        return detail::Loaded<T>::of_words(pieces);
      }
    };
  }

  /// The two extents and the three strides, in vectors.
  static std::array<std::size_t, 5> sizes_of(const detail::OperandArgument& operand) {
    const detail::Lines& lines = operand.lines;
    return {operand.runs_along ? lines.count : lines.length,
            (operand.runs_along ? lines.length : lines.count) / operand.width,
            lines.batch_stride / operand.width, operand.outer_stride / operand.width,
            operand.inner_stride};
  }
};

} // namespace cube
