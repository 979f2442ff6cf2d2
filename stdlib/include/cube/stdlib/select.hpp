#pragma once

// Keeps the elements that satisfy a predicate, in their order. One kernel marks and counts them in
// each tile, the counts are scanned, and a second kernel moves them.

#include <cube/stdlib/cube_scan.hpp>
#include <cube/stdlib/fold.hpp>

namespace cube {
namespace detail {

/// A cube of 8 planes, or of as many as the device allows.
CUBE_API u32 tile_units(const Features& features);

/// The place in its tile of one of a unit's `items`. Each plane has a contiguous part.
inline Var<u32> place_in_tile(u32 item, u32 items) {
  return (plane_pos() * items + item) * plane_dim() + unit_pos_plane();
}

/// For each of a unit's items, the number of set flags at earlier places of the tile. The whole
/// cube calls it.
CUBE_API std::vector<Var<u32>> ranks_of(const std::vector<Var<bool>>& flags);

/// The bits of a unit's mark.
inline constexpr u32 select_items = 16;

inline Var<usize> select_index(u32 item) {
  return cube_pos() * (cube_dim() * select_items) + place_in_tile(item, select_items);
}

template <class T, class Keeps, class... Ps>
void mark_selected(Slice<const T> input, Slice<u16> marks, Slice<u32> counts, Ps... parameters) {
  Var<u32> mark;
  for (u32 item = 0; item < select_items; ++item) {
    const Var<usize> index = select_index(item);
    cube_if (index < input.len()) {
      const Var<bool> is_kept = Keeps{}(Var<T>(input[index]), parameters...);
      mark |= cast<u32>(is_kept) << item;
    }
  }
  marks[absolute_pos()] = cast<u16>(mark);
  const Var<u32> count = cube_reduce(count_ones(mark), std::plus());
  cube_if (unit_pos() == 0) counts[cube_pos()] = count;
}

/// Without `input`, it writes positions.
template <class T>
void move_selected(std::optional<Slice<const T>> input, Slice<const u16> marks,
                   Slice<const u64> ends, Slice<T> output, Slice<u32> count) {
  const Var<u32> mark = marks[absolute_pos()];
  std::vector<Var<bool>> flags;
  flags.reserve(select_items);
  for (u32 item = 0; item < select_items; ++item) flags.emplace_back((mark >> item & 1) != 0);
  const std::vector<Var<u32>> ranks = ranks_of(flags);
  Var<usize> first;
  cube_if (cube_pos() != 0) first = cast<usize>(ends[cube_pos() - 1]);
  const Var<usize> total = cast<usize>(ends[cube_count() - 1]);
  for (u32 item = 0; item < select_items; ++item) {
    cube_if (flags[item] & (first + ranks[item] < output.len())) {
      if (input) output[first + ranks[item]] = (*input)[select_index(item)];
      if constexpr (std::is_same_v<T, i64>) {
        if (!input) output[first + ranks[item]] = cast<i64>(select_index(item));
      }
    }
  }
  cube_if (absolute_pos() == 0) {
    count[0] = cast<u32>(total);
    cube_assert(total <= output.len(), "more elements are selected than the output holds");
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

/// What the two kernels share.
struct CUBE_API Selection {
  /// Checks the buffers. `moved` is what the second kernel reads.
  Selection(const Stream& stream, std::size_t size, const Region& moved, const Region& output,
            const Buffer<u32>& count);

  /// Where each tile's elements end in the output.
  [[nodiscard]] Buffer<u64> ends(const Stream& stream) const;

  Grid grid;
  Buffer<u16> marks;
  Buffer<u32> counts;
};

template <class Keeps, class T, class U, class... Ps, class... Arguments>
void select_into(Signature<Ps...> /*parameters*/, const Stream& stream, const Buffer<T>& input,
                 const std::optional<Buffer<U>>& moved, const Buffer<U>& output,
                 const Buffer<u32>& count, const Arguments&... arguments) {
  static_assert(!is_vector<T>, "the elements to select are no Vectors; use a struct");
  static_assert(sizeof...(Ps) == sizeof...(Arguments),
                "give one argument for each parameter of the predicate after the element");
  const Selection selection(stream, input.size(), moved.value_or(Buffer<U>()), output, count);
  launch<mark_selected<T, Keeps, Ps...>>(stream, selection.grid, input, selection.marks,
                                         selection.counts, arguments...);
  launch<move_selected<U>>(stream, selection.grid, moved, selection.marks, selection.ends(stream),
                           output, count);
}

} // namespace detail

/// Copies the elements for which `keeps(element, parameters...)` holds to the start of `output`,
/// and writes their number to `count[0]`. The predicate is a lambda without captures, whose further
/// parameters are a kernel's and are bound to `arguments`.
template <class T, class Keeps, class... Arguments>
void select_if(const Stream& stream, const Buffer<T>& input, const Buffer<T>& output,
               const Buffer<u32>& count, const Keeps& /*keeps*/, const Arguments&... arguments) {
  detail::select_into<Keeps>(detail::predicate_parameters<Keeps, Arguments...>(), stream, input,
                             std::optional(input), output, count, arguments...);
}

/// The same for their positions.
template <class T, class Keeps, class... Arguments>
void positions_if(const Stream& stream, const Buffer<T>& input, const Buffer<i64>& output,
                  const Buffer<u32>& count, const Keeps& /*keeps*/, const Arguments&... arguments) {
  detail::select_into<Keeps>(detail::predicate_parameters<Keeps, Arguments...>(), stream, input,
                             std::optional<Buffer<i64>>(), output, count, arguments...);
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
