// Long rows are sorted a byte at a time, from the lowest. Each pass counts the digits in each tile,
// scans the counts, and moves the keys. A cube orders its tile in shared memory first, so that it
// writes runs of neighbours. On a CPU it is one unit, which takes its keys in order.

#include "stdlib/sort/rows.hpp"

namespace cube::detail {
namespace {

constexpr u32 digit_bits = 8;
constexpr u32 digits = 1U << digit_bits;

/// One pass over rows of `length`, which have so many `tiles`.
struct Pass {
  BOOST_HANA_DEFINE_STRUCT(Pass, (Var<u32>, length), (Extent, tiles), (Var<u32>, shift),
                           (Comptime<u32>, items), (Comptime<KeyOrder>, order));
};

/// This cube's keys.
class KeyTile {
public:
  explicit KeyTile(const Pass& pass)
      : row(cube_pos() / pass.tiles), number(cube_pos() % pass.tiles),
        start(cast<u32>(number) * (cube_dim() * pass.items)), count(pass.length - start),
        first(row * pass.length + start), pass_(pass) {}

  template <class Key>
  [[nodiscard]] Var<u32> digit_of(const Var<Key>& key) const {
    return cast<u32>((*pass_.order)(key) >> pass_.shift) % digits;
  }
  /// In a table of rows x digits x tiles.
  [[nodiscard]] Var<usize> entry(const Var<u32>& digit) const {
    return (row * digits + digit) * pass_.tiles.value() + number;
  }

  Var<usize> row;
  Var<usize> number;
  /// Its first key's position in the row, the keys from there on, and that key's index.
  Var<u32> start;
  Var<u32> count;
  Var<usize> first;

private:
  const Pass& pass_;
};

/// `read(place)` for each of a unit's items. Those past the row's end repeat its last one.
template <class T, class Read>
std::vector<Var<T>> read_items(const KeyTile& tile, u32 items, Read read) {
  std::vector<Var<T>> all(items);
  cube_if (tile.count >= cube_dim() * items) {
    for (u32 item = 0; item < items; ++item) all[item] = read(place_in_tile(item, items));
  } cube_else {
    for (u32 item = 0; item < items; ++item)
      all[item] = read(min(place_in_tile(item, items), tile.count - 1));
  }
  return all;
}

template <class Key>
void count_digits(Inputs<Key> keys, Slice<u32> counts, Pass pass) {
  const KeyTile tile(pass);
  const Shared<Atomic<u32>> own(digits);
  std::vector<Var<Key>> held;
  for (u32 item = 0; item < pass.items; ++item) {
    const Var<u32> place = place_in_tile(item, pass.items);
    held.push_back(keys.read(tile.first + place, 1, place < tile.count)[0]);
  }
  cube_for (digit, range(unit_pos(), digits, cube_dim())) own[digit].store(0);
  sync_cube();
  for (u32 item = 0; item < pass.items; ++item)
    cube_if (place_in_tile(item, pass.items) < tile.count)
      own[tile.digit_of(held[item])].fetch_add(1);
  sync_cube();
  cube_for (digit, range(unit_pos(), digits, cube_dim()))
    counts[tile.entry(digit)] = own[digit].load();
}

/// The number of keys with this digit that the plane has had before, which `counters` keep.
template <class Mask>
Var<u32> rank_in_plane(const Var<u32>& digit, const Slice<u32>& counters) {
  Var<Mask> others;
  for (u32 bit = 0; bit < digit_bits; ++bit) {
    const Var<bool> is_clear = (digit & 1U << bit) == 0;
    others |= cast<Mask>(plane_ballot(is_clear)) ^ select(is_clear, ~Mask{0}, Var<Mask>());
  }
  const Var<Mask> peers = ~others & static_cast<Mask>(~u64{0} >> (64 - plane_dim()));
  const Var<u32> earlier = count_ones(peers & ((Var<Mask>(1) << unit_pos_plane()) - 1));
  const Var<u32> old = counters[plane_pos() * digits + digit];
  sync_plane();
  cube_if (earlier == 0) counters[plane_pos() * digits + digit] = old + count_ones(peers);
  sync_plane();
  return old + earlier;
}

/// Turns the planes' counters into their first places in the ordered tile. A key at such a place
/// goes to that plus `moves[digit]` in its row.
void spread_counters(const Slice<u32>& counters, const Slice<u32>& moves, const KeyTile& tile,
                     const Slice<const u32>& offsets) {
  const u32 planes = cube_dim() / plane_dim();
  const u32 each = std::max(digits / cube_dim(), 1U);
  const auto own = range(min(unit_pos() * each, digits), min(unit_pos() * each + each, digits));
  Var<u32> total;
  cube_for (digit, own)
    for (u32 plane = 0; plane < planes; ++plane) total += counters[plane * digits + digit];
  Var<u32> place = cube_exclusive_scan(total, 0, std::plus());
  cube_for (digit, own) {
    moves[digit] = offsets[tile.entry(digit)] - place;
    for (u32 plane = 0; plane < planes; ++plane) {
      const Var<u32> count = counters[plane * digits + digit];
      counters[plane * digits + digit] = place;
      place += count;
    }
  }
}

/// A tile with each item at its place, after the next barrier.
template <class T>
Slice<T> placed(const std::vector<Var<T>>& items, const std::vector<Var<u32>>& places) {
  const Slice<T> tile = Shared<T>(cube_dim() * static_cast<u32>(items.size())).unchecked();
  for (std::size_t item = 0; item < items.size(); ++item) tile[places[item]] = items[item];
  return tile;
}

template <class Key, class Value>
void move_keys(Inputs<Key> keys, std::optional<Inputs<Value>> values, Outputs<Key> sorted_keys,
               std::optional<Outputs<Value>> sorted_values, Slice<const u32> offsets, Pass pass) {
  const KeyTile tile(pass);
  const u32 items = pass.items;
  // With more, the L2 cache joins fewer of the runs that neighbouring tiles write.
  keep_resident(values ? 2 : 3);
  const Shared<u32> counters(cube_dim() / plane_dim() * digits);
  const Shared<u32> moves(digits);
  const auto place_of = [&](u32 item) { return place_in_tile(item, items); };
  const auto held = read_items<Key>(tile, items, [&](const Var<u32>& place) -> Var<Key> {
    return keys.read(tile.first + place, 1)[0];
  });
  cube_for (i, range(unit_pos(), counters.len(), cube_dim())) counters[i] = 0;
  if (values) {
    const std::size_t size = size_of(values->type);
    cube_if (unit_pos() == 0)
      prefetch(values->bytes.slice(tile.first * size,
                                   (tile.first + min(tile.count, cube_dim() * items)) * size));
  }
  sync_cube();

  // What lies past the row's end has the last digit, so it stays at the end of the tile.
  const auto digit_of = [&](u32 item) -> Var<u32> {
    return select(place_of(item) < tile.count, tile.digit_of(held[item]), digits - 1);
  };
  const auto rank = plane_dim() <= 32 ? rank_in_plane<u32> : rank_in_plane<u64>;
  std::vector<Var<u32>> places;
  places.reserve(items);
  // A place shares its register with its digit for a while.
  for (u32 item = 0; item < items; ++item)
    places.push_back(rank(digit_of(item), counters.unchecked()) * digits + digit_of(item));
  sync_cube();
  spread_counters(counters.unchecked(), moves, tile, offsets);
  sync_cube();
  for (Var<u32>& place : places)
    place = place / digits + counters.unchecked()[plane_pos() * digits + place % digits];

  const Slice<Key> ordered = placed(held, places);
  std::optional<Slice<Value>> beside;
  if (sorted_values) {
    const auto read = [&](const Var<u32>& place) {
      return value_or_position(values, tile.first + place, tile.start + place);
    };
    beside.emplace(placed(read_items<Value>(tile, items, read), places));
  }
  sync_cube();
  cube_for (place, range(unit_pos(), min(tile.count, cube_dim() * items), cube_dim())) {
    const Var<Key> key = ordered[place];
    const Var<usize> to = tile.row * pass.length + (moves[tile.digit_of(key)] + place);
    sorted_keys.write(to, splat(key, 1));
    if (sorted_values && beside) sorted_values->write(to, splat(Var<Value>((*beside)[place]), 1));
  }
}

template <class Key>
void count_alone(Inputs<Key> keys, Slice<u32> counts, Pass pass) {
  const KeyTile tile(pass);
  const Shared<u32> own(digits);
  cube_for (digit, range(own.len())) own[digit] = 0;
  cube_for (i, range(min(tile.count, *pass.items)))
    own[tile.digit_of(Var<Key>(keys.read(tile.first + i, 1)[0]))] += 1;
  cube_for (digit, range<u32>(0, digits)) counts[tile.entry(digit)] = own[digit];
}

template <class Key, class Value>
void move_alone(Inputs<Key> keys, std::optional<Inputs<Value>> values, Outputs<Key> sorted_keys,
                std::optional<Outputs<Value>> sorted_values, Slice<const u32> offsets, Pass pass) {
  const KeyTile tile(pass);
  const Shared<u32> next(digits);
  cube_for (digit, range<u32>(0, digits)) next[digit] = offsets[tile.entry(digit)];
  cube_for (i, range(min(tile.count, *pass.items))) {
    const Var<Key> key = keys.read(tile.first + i, 1)[0];
    const Var<u32> position = next[tile.digit_of(key)];
    next[tile.digit_of(key)] = position + 1;
    const Var<usize> to = tile.row * pass.length + position;
    sorted_keys.write(to, splat(key, 1));
    if (sorted_values)
      sorted_values->write(to, splat(value_or_position(values, tile.first + i, tile.start + i), 1));
  }
}

/// As many as registers and shared memory hold.
u32 items_for(const Features& features, std::size_t key_bytes, std::size_t value_bytes) {
  const u32 units = tile_units(features);
  const std::size_t tables = std::size_t{units / features.plane_dim + 2} * digits * sizeof(u32);
  return static_cast<u32>(
      std::min((features.max_shared_bytes - tables) / (units * (key_bytes + value_bytes)),
               80 / std::max(key_bytes, value_bytes)));
}

} // namespace

void sort_long(const Stream& stream, const SortRows& from, const SortRows& to, KeyOrder order) {
  const Features& features = stream.device().features();
  const bool is_alone = is_like_cpu(features);
  const u32 units = is_alone ? 1 : tile_units(features);
  const std::size_t size = from.count * from.length;
  const std::size_t value_bytes = from.values ? size_of(from.values->type) : sizeof(u32);
  const std::size_t key_bytes = std::max(size_of(from.keys.type), sizeof(u32));
  const u32 items =
      is_alone ? alone_tile
               : items_for(features, key_bytes, to.values ? std::max(value_bytes, sizeof(u32)) : 0);
  const std::size_t tiles = divide_up(from.length, std::size_t{units} * items);
  const Grid grid{CubeCount{from.count * tiles}, CubeDim{units}};
  const TensorBuffer offsets(stream.empty<u32>(from.count * digits * tiles),
                             {from.count, digits * tiles});

  // Passes alternate between `to` and `spare`, and end in `to`. Positions are narrow until then.
  const u32 passes = order.bits() / digit_bits;
  SortRows spare = to;
  SortRows early = to;
  if (passes > 1) {
    spare.keys = scratch_numbers(stream, size, size_of(to.keys.type));
    if (to.values) spare.values = scratch_numbers(stream, size, value_bytes);
    if (early.values && spare.values) early.values->type = spare.values->type;
  }
  with_held_types(from, [&]<class Key, class Value>(Key /*key*/, Value /*value*/) {
    const SortRows* source = &from;
    for (u32 number = 0; number < passes; ++number) {
      const SortRows& target = number + 1 == passes ? to : number % 2 == 0 ? spare : early;
      const std::tuple pass(from.length, ExtentArgument(tiles, from.count * tiles, 1),
                            number * digit_bits, items, order);
      const auto run = [&]<auto Count, auto Move>() {
        launch<Count>(stream, grid, source->keys, offsets.buffer(), pass);
        cube::scan(stream, offsets, 1, offsets.buffer(), ScanKind::exclusive);
        launch<Move>(stream, grid, source->keys, source->values, target.keys, target.values,
                     offsets.buffer(), pass);
      };
      is_alone ? run.template operator()<count_alone<Key>, move_alone<Key, Value>>()
               : run.template operator()<count_digits<Key>, move_keys<Key, Value>>();
      source = &target;
    }
  });
}

} // namespace cube::detail
