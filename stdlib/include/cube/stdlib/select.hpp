#pragma once

// Keeps the elements that satisfy a predicate, in their order. A cube holds a tile, counts what it
// keeps, and learns from the cubes before it where that goes.

#include <cube/stdlib/cube_scan.hpp>
#include <cube/stdlib/fold.hpp>
#include <cube/stdlib/overlap.hpp>

namespace cube {
namespace detail {

/// What a launch does of a scan over tiles. Where cubes may not wait for each other, each step is
/// one.
enum class TileSteps : u32 { all, tile_totals, group_totals, sums };

/// A cube of 8 planes, or of as many as the device allows.
CUBE_API u32 tile_units(const Features& features);

/// The place in its tile of one of a unit's `items`. Each plane has a contiguous part.
inline Var<u32> place_in_tile(u32 item, u32 items) {
  return (plane_pos() * items + item) * plane_dim() + unit_pos_plane();
}

/// For each of a unit's items, the number of set flags at earlier places of the tile. The whole
/// cube calls it.
CUBE_API std::vector<Var<u32>> ranks_of(const std::vector<Var<bool>>& flags);

/// The elements that a unit holds.
template <class T>
inline constexpr u32 select_items = std::clamp<u32>(128 / sizeof(T), 1, 32);

/// The tiles' counts, in a kernel.
struct SelectCounts {
  BOOST_HANA_DEFINE_STRUCT(SelectCounts, (Slice<u64>, state), (Slice<u32>, total),
                           (Comptime<TileSteps>, steps));
};

/// The number of this cube's tile.
CUBE_API Var<u32> own_tile(const SelectCounts& counts);
/// Where the plane's elements go, of which this unit has `kept`; nothing if this launch only
/// counts.
CUBE_API std::optional<Var<u32>> start_of_plane(const SelectCounts& counts, const Var<u32>& tile,
                                                const Var<u32>& kept, const Var<usize>& room);

/// It writes positions unless it `Moves`.
template <class T, class U, bool Moves, class Keeps, class... Ps>
void select_tile(Slice<const T> input, Slice<U> output, SelectCounts counts, Ps... parameters) {
  constexpr u32 items = select_items<T>;
  const Var<u32> tile = own_tile(counts);
  const Var<usize> first = cast<usize>(tile) * (cube_dim() * items);
  std::vector<Var<T>> held(items);
  Var<u32> marks;
  const auto mark_all = [&](bool is_whole) {
    const auto index = [&](u32 item) -> Var<usize> { return first + place_in_tile(item, items); };
    for (u32 item = 0; item < items; ++item)
      held[item] = input.unchecked()[is_whole ? index(item) : min(index(item), input.len() - 1)];
    for (u32 item = 0; item < items; ++item) {
      cube_if (is_whole | (index(item) < input.len())) {
        const Var<bool> is_kept = Keeps{}(Var<T>(held[item]), parameters...);
        marks |= cast<u32>(is_kept) << item;
      }
    }
  };
  cube_if (first + cube_dim() * items <= input.len())
    mark_all(true);
  cube_else
    mark_all(false);

  std::optional<Var<u32>> next = start_of_plane(counts, tile, count_ones(marks), output.len());
  if (!next) return;
  const Var<u64> earlier = (Var<u64>(1) << unit_pos_plane()) - 1;
  for (u32 item = 0; item < items; ++item) {
    const Var<bool> is_kept = (marks >> item & 1) != 0;
    const Var<u64> all = plane_ballot(is_kept);
    const Var<u32> place = *next + count_ones(all & earlier);
    cube_if (is_kept & (place < output.len())) {
      if constexpr (Moves)
        output.unchecked()[place] = held[item];
      else
        output.unchecked()[place] = cast<i64>(first + place_in_tile(item, items));
    }
    *next += count_ones(all);
  }
}

template <class R, class Value, class... Ps, bool NoExcept>
Signature<std::remove_cvref_t<Ps>...> parameters_after_value(R (*)(Value,
                                                                   Ps...) noexcept(NoExcept));

template <class Keeps, class... Arguments>
auto predicate_parameters() {
  static_assert(std::is_empty_v<Keeps> && (sizeof...(Arguments) == 0 || requires { +Keeps{}; }),
                "a predicate is a lambda without captures; pass what it needs as further "
                "arguments, whose parameters are not auto");
  if constexpr (requires { +Keeps{}; })
    return decltype(parameters_after_value(+Keeps{}))();
  else
    return Signature<>();
}

/// Checks the buffers, and calls `run` for each launch. `read` is what the predicate's arguments
/// hold.
CUBE_API void
run_selection(const Stream& stream, std::size_t size, u32 items, const Region& input,
              const Binder& read, const Region& output, const Buffer<u32>& count,
              const std::function<void(const Grid&, const Buffer<u64>&, TileSteps)>& run);

template <class Keeps, bool Moves, class T, class U, class... Ps, class... Arguments>
void select_into(Signature<Ps...> /*parameters*/, const Stream& stream, const Buffer<T>& input,
                 const Buffer<U>& output, const Buffer<u32>& count, const Arguments&... arguments) {
  static_assert(!is_vector<T>, "the elements to select are no Vectors; use a struct");
  static_assert(sizeof...(Ps) == sizeof...(Arguments),
                "give one argument for each parameter of the predicate after the element");
  Binder read;
  (read.bind<Ps>(arguments), ...);
  run_selection(stream, input.size(), select_items<T>, input, read, output, count,
                [&](const Grid& grid, const Buffer<u64>& state, TileSteps steps) {
                  launch<select_tile<T, U, Moves, Keeps, Ps...>>(
                      stream, grid, input, output, std::tuple(state, count, steps), arguments...);
                });
}

} // namespace detail

/// Copies the elements for which `keeps(element, parameters...)` holds to the start of `output`,
/// and writes their number to `count[0]`. The predicate is a lambda without captures, whose further
/// parameters are a kernel's and are bound to `arguments`.
template <class T, class Keeps, class... Arguments>
void select_if(const Stream& stream, const Buffer<T>& input, const Buffer<T>& output,
               const Buffer<u32>& count, const Keeps& /*keeps*/, const Arguments&... arguments) {
  detail::select_into<Keeps, true>(detail::predicate_parameters<Keeps, Arguments...>(), stream,
                                   input, output, count, arguments...);
}

/// The same for their positions.
template <class T, class Keeps, class... Arguments>
void positions_if(const Stream& stream, const Buffer<T>& input, const Buffer<i64>& output,
                  const Buffer<u32>& count, const Keeps& /*keeps*/, const Arguments&... arguments) {
  detail::select_into<Keeps, false>(detail::predicate_parameters<Keeps, Arguments...>(), stream,
                                    input, output, count, arguments...);
}

// These wait for the count, and give a buffer of that size.

template <class T, class Keeps, class... Arguments>
  requires std::is_empty_v<Keeps>
Buffer<T> select_if(const Stream& stream, const Buffer<T>& input, const Keeps& keeps,
                    const Arguments&... arguments) {
  const Buffer<T> output = stream.empty<T>(input.size());
  const Buffer<u32> count = stream.empty<u32>(1);
  select_if(stream, input, output, count, keeps, arguments...);
  return output.slice(0, count.read()[0]);
}

template <class T, class Keeps, class... Arguments>
  requires std::is_empty_v<Keeps>
Buffer<i64> positions_if(const Stream& stream, const Buffer<T>& input, const Keeps& keeps,
                         const Arguments&... arguments) {
  const Buffer<i64> output = stream.empty<i64>(input.size());
  const Buffer<u32> count = stream.empty<u32>(1);
  positions_if(stream, input, output, count, keeps, arguments...);
  return output.slice(0, count.read()[0]);
}

} // namespace cube
