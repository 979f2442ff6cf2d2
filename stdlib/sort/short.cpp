// Short rows are sorted in registers. Equal keys are ordered by their positions, which makes
// that stable.

#include "stdlib/sort/rows.hpp"

namespace cube::detail {
namespace {

/// A key's number and its position, as words in the order of their weight, the least first.
using Entry = std::vector<Var<u32>>;

Var<bool> precedes(const Entry& a, const Entry& b) {
  const auto low = [](const Entry& entry) -> Var<u64> {
    return cast<u64>(entry[1]) << 32 | entry[0];
  };
  const Var<bool> by_low = low(a) < low(b);
  return a.size() == 2 ? by_low : Var<bool>((a[2] < b[2]) | ((a[2] == b[2]) & by_low));
}

/// A bitonic network over a cube, of which each unit holds some neighbouring entries.
class Network {
public:
  explicit Network(std::vector<Entry> own)
      : entries(std::move(own)), items_(static_cast<u32>(entries.size())) {}

  /// Orders each two entries whose places differ by the bits of `mask`.
  void order(u32 mask) {
    if (mask < items_) return order_own(mask);
    const std::vector<Entry> others = of_unit(mask / items_);
    const Var<bool> is_later = (unit_pos() & std::bit_floor(mask / items_)) != 0;
    for (u32 item = 0; item < items_; ++item) {
      const Entry& other = others[item ^ mask % items_];
      const Var<bool> takes = precedes(other, entries[item]) != is_later;
      for (std::size_t i = 0; i < other.size(); ++i)
        entries[item][i] = select(takes, other[i], entries[item][i]);
    }
  }

  std::vector<Entry> entries;

private:
  void order_own(u32 mask) {
    for (u32 item = 0; item < items_; ++item) {
      if ((item ^ mask) < item) continue;
      Entry& first = entries[item];
      Entry& second = entries[item ^ mask];
      const Var<bool> falls = precedes(second, first);
      for (std::size_t i = 0; i < first.size(); ++i) {
        const Var<u32> old = first[i];
        first[i] = select(falls, second[i], old);
        second[i] = select(falls, old, second[i]);
      }
    }
  }

  /// The entries of the unit whose number differs by the bits of `mask`.
  std::vector<Entry> of_unit(u32 mask) {
    std::vector<Entry> others = entries;
    for (std::size_t i = 0; i < entries[0].size(); ++i) {
      if (mask < plane_dim()) {
        for (Entry& entry : others) entry[i] = plane_shuffle_xor(entry[i], mask);
        continue;
      }
      const Slice<u32> all = words_ ? *words_ : words_.emplace(cube_dim() * items_);
      for (u32 item = 0; item < items_; ++item)
        all[item * cube_dim() + unit_pos()] = entries[item][i];
      sync_cube();
      for (u32 item = 0; item < items_; ++item)
        others[item][i] = all[item * cube_dim() + (unit_pos() ^ mask)];
      sync_cube();
    }
    return others;
  }

  u32 items_;
  std::optional<Shared<u32>> words_;
};

/// Each row has `padded` places, of which a unit holds so many `items`.
template <class Key, class Value>
void bitonic(Inputs<Key> keys, std::optional<Inputs<Value>> values, Outputs<Key> sorted_keys,
             std::optional<Outputs<Value>> sorted_values, Var<usize> rows, Var<u32> length,
             Var<u32> kept, Comptime<u32> padded, Comptime<u32> items, Comptime<KeyOrder> order) {
  // Neighbouring units read and write neighbours; where an entry starts does not matter.
  const u32 group = padded / items;
  const Var<usize> row = cube_pos() * (cube_dim() / group) + unit_pos() / group;
  const auto position = [&](u32 item) -> Var<u32> { return item * group + unit_pos() % group; };
  std::vector<Entry> entries;
  for (u32 item = 0; item < items; ++item) {
    const Var<bool> exists = (row < rows) & (position(item) < length);
    const Var<Key> key =
        keys.read(min(row, rows - 1) * length + min(position(item), length - 1), 1)[0];
    const Var<Vector<u32>> words =
        bit_cast<u32>(splat(Var<Key>(select(exists, (*order)(key), ~Key{0})), 1));
    entries.push_back({position(item)});
    for (u32 i = 0; i < words.width(); ++i) entries.back().push_back(words[i]);
  }
  Network network(entries);
  for (u32 size = 2; size <= padded; size *= 2) {
    network.order(size - 1);
    for (u32 apart = size / 4; apart != 0; apart /= 2) network.order(apart);
  }

  const Shared<u32> sources(cube_dim() * items * 33 / 32);
  const auto source = [&](const Var<u32>& place) -> auto& {
    return sources.unchecked()[place + place / 32];
  };
  for (u32 item = 0; item < items; ++item)
    source(unit_pos() * items + item) = network.entries[item][0];
  sync_cube();
  std::vector<std::pair<Var<Vector<Key>>, Var<Value>>> moved;
  const auto is_kept = [&](u32 item) { return (row < rows) & (position(item) < kept); };
  for (u32 item = 0; item < items; ++item) {
    const Var<u32> own = min(source(unit_pos() / group * padded + position(item)), length - 1);
    const Var<usize> from = min(row, rows - 1) * length + own;
    moved.emplace_back(keys.read(from, 1), value_or_position(values, from, own));
  }
  for (u32 item = 0; item < items; ++item) {
    cube_if (is_kept(item)) {
      sorted_keys.write(row * kept + position(item), moved[item].first);
      if (sorted_values)
        sorted_values->write(row * kept + position(item), splat(moved[item].second, 1));
    }
  }
}

constexpr u32 most_counted = 256;

/// On a CPU, a plane has a row, and each unit counts the keys that precede its own.
template <class Key, class Value>
void place_by_counting(Inputs<Key> keys, std::optional<Inputs<Value>> values,
                       Outputs<Key> sorted_keys, std::optional<Outputs<Value>> sorted_values,
                       Var<u32> length, Var<u32> kept, Comptime<KeyOrder> order) {
  const Shared<Key> all_numbers(most_counted);
  const Slice<Key> numbers = all_numbers.unchecked();
  const Var<usize> first = cube_pos() * length;
  cube_for (position, range(unit_pos(), length, plane_dim()))
    numbers[position] = (*order)(Var<Key>(keys.read(first + position, 1)[0]));
  sync_plane();
  cube_for (base, range(0, length, plane_dim())) {
    const Var<u32> position = base + unit_pos();
    const Var<Key> own = numbers[min(position, length - 1)];
    const Var<u32> next = min(base + plane_dim(), length);
    Var<u32> place;
    cube_for (other, range(base).unroll(4)) place += cast<u32>(numbers[other] <= own);
    cube_for (other, range(base, next))
      place += cast<u32>((numbers[other] < own) | ((numbers[other] == own) & (other < position)));
    cube_for (other, range(next, length).unroll(4)) place += cast<u32>(numbers[other] < own);
    cube_if ((position < length) & (place < kept)) {
      const Var<usize> to = cube_pos() * kept + place;
      sorted_keys.write(to, keys.read(first + position, 1));
      if (sorted_values)
        sorted_values->write(to, splat(value_or_position(values, first + position, position), 1));
    }
  }
}

} // namespace

u32 most_short_length(const Features& features) {
  if (is_like_cpu(features)) return most_counted;
  return features.max_shared_bytes >= 24 * 1024 ? 2048 : 1024;
}

void sort_short(const Stream& stream, const SortRows& from, const SortRows& to, KeyOrder order) {
  const auto padded = static_cast<u32>(std::bit_ceil(from.length));
  const Features& features = stream.device().features();
  const u32 units = std::min(256U, std::bit_floor(features.max_cube_dim));
  // A few rows are done soonest by many units.
  const bool is_few = from.count * padded < 32768;
  const u32 items = std::min(std::max(padded / units, is_few ? 2U : 8U), padded);
  const Grid grid{CubeCount{divide_up(from.count, units * items / padded)}, CubeDim{units}};
  with_held_types(from, [&]<class Key, class Value>(Key /*key*/, Value /*value*/) {
    if (is_like_cpu(features)) {
      return launch<place_by_counting<Key, Value>>(
          stream, {CubeCount{from.count}, CubeDim{features.plane_dim}}, from.keys, from.values,
          to.keys, to.values, from.length, to.length, order);
    }
    launch<bitonic<Key, Value>>(stream, grid, from.keys, from.values, to.keys, to.values,
                                from.count, from.length, to.length, padded, items, order);
  });
}

} // namespace cube::detail
