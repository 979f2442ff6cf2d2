// For top-k, each tile of a row keeps only its own first k keys, in their order.

#include "stdlib/sort/rows.hpp"

namespace cube::detail {
namespace {

constexpr u32 items = 16;

/// A cube holds its tile in registers, and finds the kth number a bit at a time, by counting those
/// below a guess.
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
    const Var<Key> key =
        keys.read(first + min(place_in_tile(item, items), length - start - 1), 1)[0];
    numbers.push_back(select(exists(item), (*order)(key), ~Key{0}));
  }

  // The greatest number that has fewer than k below it, or any that has just k.
  Var<Key> kth;
  Var<u32> below;
  const u32 planes = cube_dim() / plane_dim();
  const Shared<u32> counts(2 * planes);
  cube_for (i, range<u32>(0, order->bits()).unroll(1)) {
    const Var<Key> guess = kth | Var<Key>(1) << (order->bits() - 1 - i);
    Var<u32> own;
    for (const Var<Key>& other : numbers) own += cast<u32>(other < guess);
    own = plane_sum(own);
    cube_if (unit_pos_plane() == 0) counts[i % 2 * planes + plane_pos()] = own;
    sync_cube();
    Var<u32> count;
    for (u32 plane = 0; plane < planes; ++plane)
      count += counts.unchecked()[i % 2 * planes + plane];
    kth = select(count <= k, guess, kth);
    below = select(count <= k, count, below);
    cube_if (count == k) cube_break;
  }

  std::vector<Var<bool>> flags;
  flags.reserve(items);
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

/// On a CPU, one unit keeps the k least numbers so far in a heap, whose root is the kth.
template <class Key>
void keep_first_alone(Inputs<Key> keys, std::optional<Inputs<u32>> positions,
                      Outputs<Key> kept_keys, Outputs<u32> kept_positions, Var<u32> length,
                      Var<u32> kept_length, Extent tiles, Var<u32> k, Comptime<KeyOrder> order) {
  const Var<usize> row = cube_pos() / tiles;
  const Var<u32> start = cast<u32>(cube_pos() % tiles) * alone_tile;
  const Var<usize> first = row * length + start;
  const Var<u32> count = min(length - start, alone_tile);
  const auto number_at = [&](const Var<u32>& i) {
    return (*order)(Var<Key>(keys.read(first + i, 1)[0]));
  };
  const Shared<Key> heap(alone_tile / 4 + 1);
  cube_for (i, range(k + 1)) heap[i] = select(i < k, ~Key{0}, Var<Key>());
  cube_for (i, range(count)) {
    const Var<Key> number = number_at(i);
    cube_if (number < heap[0]) {
      Var<u32> place;
      cube_while (2 * place + 1 < k) {
        const Var<u32> child = 2 * place + 1 + cast<u32>(heap[2 * place + 2] > heap[2 * place + 1]);
        cube_if (heap[child] <= number) cube_break;
        heap[place] = heap[child];
        place = child;
      }
      heap[place] = number;
    }
  }

  const Var<Key> kth = heap[0];
  Var<u32> equal_left;
  cube_for (i, range(k)) equal_left += cast<u32>(heap[i] == kth);
  Var<usize> to = row * kept_length + cube_pos() % tiles * k;
  cube_for (i, range(count)) {
    const Var<Key> number = number_at(i);
    cube_if (number <= kth && (number < kth || equal_left != 0)) {
      equal_left -= cast<u32>(number == kth);
      kept_keys.write(to, keys.read(first + i, 1));
      kept_positions.write(to, splat(value_or_position(positions, first + i, start + i), 1));
      to += 1;
    }
  }
}

} // namespace

SortRows candidates_for_top(const Stream& stream, SortRows rows, std::size_t k, KeyOrder order) {
  constexpr std::size_t short_enough = 256;
  const bool is_alone = is_like_cpu(stream.device().features());
  const u32 units = is_alone ? 1 : tile_units(stream.device().features());
  const std::size_t tile = is_alone ? alone_tile : std::size_t{units} * items;
  while (rows.length > std::max(short_enough, 2 * k) && 4 * k <= tile) {
    const std::size_t tiles = divide_up(rows.length, tile);
    const std::size_t length = (tiles - 1) * k + std::min(k, rows.length - (tiles - 1) * tile);
    const AnyNumbers keys = scratch_numbers(stream, rows.count * length, size_of(rows.keys.type));
    const AnyNumbers positions = scratch_numbers(stream, rows.count * length, sizeof(u32));
    with_held_types(rows, [&]<class Key>(Key /*key*/, auto /*value*/) {
      const auto run = [&]<auto Kernel>() {
        launch<Kernel>(stream, {CubeCount{rows.count * tiles}, CubeDim{units}}, rows.keys,
                       rows.values, keys, positions, rows.length, length,
                       ExtentArgument(tiles, rows.count * tiles, 1), k, order);
      };
      is_alone ? run.template operator()<keep_first_alone<Key>>()
               : run.template operator()<keep_first<Key>>();
    });
    rows = {rows.count, length, keys, positions};
  }
  return rows;
}

} // namespace cube::detail
