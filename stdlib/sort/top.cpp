// For top-k, each tile of a row keeps only its own first k keys. A cube holds its tile in
// registers, and finds the kth number a bit at a time, by counting those below a guess.

#include "stdlib/sort/rows.hpp"

namespace cube::detail {
namespace {

constexpr u32 items = 16;

template <class Key>
void keep_first(Inputs<Key> keys, std::optional<Inputs<u32>> positions, Outputs<Key> kept_keys,
                Outputs<u32> kept_positions, Var<u32> length, Var<u32> kept_length, Extent tiles,
                Var<u32> k, Comptime<KeyOrder> order) {
  const Var<usize> row = cube_pos() / tiles;
  const Var<u32> number = cast<u32>(cube_pos() % tiles);
  const Var<u32> start = number * (cube_dim() * items);
  const Var<usize> first = row * length + start;
  const auto exists = [&](u32 item) { return place_in_tile(item, items) < length - start; };
  std::vector<Var<Key>> numbers;
  for (u32 item = 0; item < items; ++item) {
    const Var<Key> key = keys.read(first + place_in_tile(item, items), 1, exists(item))[0];
    numbers.push_back(select(exists(item), (*order)(key), ~Key{0}));
  }

  // The greatest number that has fewer than k below it.
  Var<Key> kth;
  Var<u32> below;
  cube_for (i, range<u32>(0, order->bits()).unroll(1)) {
    const Var<Key> guess = kth | Var<Key>(1) << (order->bits() - 1 - i);
    Var<u32> own;
    for (const Var<Key>& other : numbers) own += cast<u32>(other < guess);
    const Var<u32> count = cube_reduce(own, std::plus());
    kth = select(count < k, guess, kth);
    below = select(count < k, count, below);
  }

  std::vector<Var<bool>> flags;
  for (u32 item = 0; item < items; ++item) flags.emplace_back(numbers[item] == kth);
  const std::vector<Var<u32>> among_equal = ranks_of(flags);
  for (u32 item = 0; item < items; ++item)
    flags[item] =
        exists(item) & ((numbers[item] < kth) | (flags[item] & (among_equal[item] < k - below)));
  const std::vector<Var<u32>> ranks = ranks_of(flags);
  for (u32 item = 0; item < items; ++item) {
    cube_if (flags[item]) {
      const Var<u32> place = place_in_tile(item, items);
      const Var<usize> to = row * kept_length + number * k + ranks[item];
      kept_keys.write(to, keys.read(first + place, 1));
      kept_positions.write(to,
                           splat(value_or_position(positions, first + place, start + place), 1));
    }
  }
}

} // namespace

SortRows candidates_for_top(const Stream& stream, SortRows rows, std::size_t k, KeyOrder order) {
  constexpr std::size_t short_enough = 256;
  const u32 units = tile_units(stream.device().features());
  const std::size_t tile = std::size_t{units} * items;
  while (rows.length > std::max(short_enough, 2 * k) && 4 * k <= tile) {
    const std::size_t tiles = divide_up(rows.length, tile);
    const std::size_t length = (tiles - 1) * k + std::min(k, rows.length - (tiles - 1) * tile);
    const AnyNumbers keys = scratch_numbers(stream, rows.count * length, size_of(rows.keys.type));
    const AnyNumbers positions = scratch_numbers(stream, rows.count * length, sizeof(u32));
    with_held_types(rows, [&]<class Key>(Key /*key*/, auto /*value*/) {
      launch<keep_first<Key>>(stream, {CubeCount{rows.count * tiles}, CubeDim{units}}, rows.keys,
                              rows.values, keys, positions, rows.length, length,
                              ExtentArgument(tiles, rows.count * tiles, 1), k, order);
    });
    rows = {rows.count, length, keys, positions};
  }
  return rows;
}

} // namespace cube::detail
