// A unit moves a word. Before a scatter, each index notes its position at its target, where the
// greatest stays; so equal indices give one result on every device.

#include "stdlib/reduce/line.hpp"

#include <cube/stdlib/gather.hpp>
#include <cube/stdlib/tensor_ops.hpp>

namespace cube::detail {
namespace {

using Strides = std::vector<Var<usize>>;

/// A unit for each position of `shape`, which has an index below `limit`.
struct Indexing {
  BOOST_HANA_DEFINE_STRUCT(Indexing, (Inputs<i64>, indices), (Strides, strides), (Extents, shape),
                           (Var<usize>, size), (Var<usize>, limit), (Comptime<std::size_t>, axis));
};

Var<usize> offset_of(const Coordinates& at, const Strides& strides) {
  Var<usize> offset;
  for (std::size_t axis = 0; axis < at.size(); ++axis) offset += at[axis] * strides[axis];
  return offset;
}

/// The unit's position, and the same with its index on the axis. A unit without one ends. Only one
/// kernel of a call `reports` a bad index.
std::pair<Coordinates, Coordinates> positions_of(const Indexing& all, bool reports) {
  Var<usize> rest = absolute_pos();
  cube_if (rest >= all.size) cube_terminate;
  Coordinates own(all.shape.size());
  for (std::size_t axis = own.size(); axis-- > 0;) {
    own[axis] = rest % all.shape[axis];
    rest = rest / all.shape[axis];
  }
  const Var<u64> index = cast<u64>(all.indices.read(offset_of(own, all.strides), 1)[0]);
  if (reports)
    cube_assert(index < all.limit, "an index of gather or scatter is negative, or past its axis");
  cube_if (index >= all.limit) cube_terminate;
  Coordinates indexed = own;
  indexed[all.axis] = cast<usize>(index);
  return {own, indexed};
}

void note_winners(Indexing all, Slice<Atomic<u32>> winners, Strides strides) {
  const auto [own, indexed] = positions_of(all, false);
  winners[offset_of(indexed, strides)].fetch_max(cast<u32>(own[all.axis]));
}

/// It scatters if it has `winners`.
template <class Word>
void move_words(Indexing all, Slice<const Word> from, Strides from_strides, Slice<Word> to,
                Strides to_strides, std::optional<Slice<const u32>> winners,
                Strides winner_strides) {
  const auto [own, indexed] = positions_of(all, true);
  if (winners)
    cube_if ((*winners)[offset_of(indexed, winner_strides)] != own[all.axis]) cube_terminate;
  to[offset_of(winners ? indexed : own, to_strides)] =
      from[offset_of(winners ? own : indexed, from_strides)];
}

/// With the elements' rank, and a stride of 0 where one index serves a whole axis.
AnyIndices widened(AnyIndices indices, const Shape& shape, std::size_t axis) {
  shape_without(shape, axis);
  const Shape given = indices.shape;
  if (given.size() == 1) {
    indices.strides = Shape(shape.size(), indices.strides[0]);
    indices.shape = Shape(shape.size(), 1);
    indices.shape[axis] = given[0];
  }
  bool fits = indices.shape.size() == shape.size();
  for (std::size_t i = 0; i < shape.size() && fits; ++i) {
    fits = i == axis || indices.shape[i] == shape[i] || indices.shape[i] == 1;
    if (indices.shape[i] == 1) indices.strides[i] = 0;
  }
  if (fits) return indices;
  throw Error("indices of " + to_string(given) + " do not suit axis " + std::to_string(axis) +
              " of " + to_string(shape) +
              "; they have one axis, or all, with the same extent or 1 on the others");
}

auto indexing(const AnyIndices& indices, const Shape& shape, std::size_t limit, std::size_t axis) {
  std::vector<ExtentArgument> extents;
  extents.reserve(shape.size());
  for (const std::size_t extent : shape) extents.emplace_back(extent, volume(shape), 1);
  return std::tuple(indices.numbers, indices.strides, extents, volume(shape), limit, axis);
}

Region region_of(const AnyElements& tensor) {
  return {tensor.bytes, tensor.size, tensor.shape, tensor.strides};
}

void check_apart(const AnyElements& from, const AnyElements& to, const AnyIndices& indices,
                 const char* call) {
  const Region numbers(indices.numbers.bytes, size_of(indices.numbers.type), indices.shape,
                       indices.strides);
  for (const Region& input : {region_of(from), numbers})
    refuse_overlap(region_of(to), input, call, "an output apart from its input and its indices");
}

/// `shape` is that of the side which is not indexed.
void move(const Stream& stream, AnyElements from, AnyElements to, AnyIndices indices, Shape shape,
          std::size_t axis, const std::optional<Buffer<u32>>& winners, Shape winner_strides) {
  const std::size_t limit = (winners ? to : from).shape[axis];
  // The bytes that move together become a last axis of words.
  const bool joins = axis + 1 != shape.size() && indices.shape.back() == 1 &&
                     from.strides.back() == 1 && to.strides.back() == 1;
  const std::size_t run = from.size * (joins ? std::exchange(shape.back(), 1) : 1);
  u64 all = 8 | run;
  for (const AnyElements* side : {&from, &to}) {
    all |= memory_of(side->bytes).address;
    for (std::size_t i = 0; i + (joins ? 1 : 0) < shape.size(); ++i)
      all |= side->strides[i] * side->size;
  }
  const std::size_t word = std::size_t{1} << std::countr_zero(all);
  for (AnyElements* side : {&from, &to}) {
    side->bytes = side->bytes.slice(0, side->bytes.size() / word * word);
    for (std::size_t& stride : side->strides) stride = stride * side->size / word;
    side->strides.push_back(1);
  }
  shape.push_back(run / word);
  indices.strides.push_back(0);
  winner_strides.push_back(0);
  constexpr std::array types{DType::u8, DType::u16, DType::u32, DType::u64};
  const DType type = types.at(static_cast<std::size_t>(std::countr_zero(word)));
  dispatch<u8, u16, u32, u64>(type, [&]<class Word>(Word /*zero*/) {
    launch<move_words<Word>>(stream, grid_for(stream, volume(shape)),
                             indexing(indices, shape, limit, axis), from.bytes.as<Word>(),
                             from.strides, to.bytes.as<Word>(), to.strides, winners,
                             winner_strides);
  });
}

} // namespace

Shape indexed_shape(const Shape& shape, std::size_t axis, const AnyIndices& indices) {
  Shape result = shape;
  result.at(axis) = widened(indices, shape, axis).shape[axis];
  volume(result);
  return result;
}

void gather_elements(const Stream& stream, const AnyElements& input, std::size_t axis,
                     const AnyIndices& indices, const Buffer<u8>& output) {
  AnyElements to = input;
  to.bytes = output;
  to.shape = indexed_shape(input.shape, axis, indices);
  to.strides = Strided(to.shape, std::nullopt, SIZE_MAX).strides;
  check_size("result", output.size() / input.size, volume(to.shape));
  if (output.size() == 0) return;
  check_apart(input, to, indices, "gather");
  move(stream, input, to, widened(indices, input.shape, axis), to.shape, axis, std::nullopt, {});
}

void scatter_elements(const Stream& stream, const AnyElements& input, std::size_t axis,
                      const AnyIndices& indices, const AnyElements& output) {
  if (const Shape wanted = indexed_shape(output.shape, axis, indices); wanted != input.shape) {
    throw Error("with these indices and this output, scatter needs an input of " +
                to_string(wanted) + ", not " + to_string(input.shape));
  }
  if (volume(input.shape) == 0) return;
  if (input.shape[axis] > UINT32_MAX)
    throw Error("scatter takes fewer than 2^32 indices in a line");
  check_apart(input, output, indices, "scatter");
  if (overlaps_itself(region_of(output)))
    throw Error("scatter cannot write to a tensor that is broadcast, or whose elements overlap");

  const AnyIndices all = widened(indices, output.shape, axis);
  Shape targets = all.shape;
  targets[axis] = output.shape[axis];
  Shape strides = Strided(targets, std::nullopt, SIZE_MAX).strides;
  for (std::size_t i = 0; i < targets.size(); ++i)
    if (targets[i] == 1) strides[i] = 0;
  const Buffer<u32> winners = stream.empty<u32>(volume(targets));
  fill(stream, winners, 0);
  launch<note_winners>(stream, grid_for(stream, volume(all.shape)),
                       indexing(all, all.shape, targets[axis], axis), winners, strides);
  move(stream, input, output, all, input.shape, axis, winners, strides);
}

} // namespace cube::detail
