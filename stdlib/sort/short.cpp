// Short rows are sorted in shared memory. Equal keys are ordered by their positions, which makes
// that stable.

#include "stdlib/sort/rows.hpp"

namespace cube::detail {
namespace {

/// A bitonic network. Each row is padded to `1 << levels` places of a tile.
template <class Key, class Value>
void bitonic(Inputs<Key> keys, std::optional<Inputs<Value>> values, Outputs<Key> sorted_keys,
             std::optional<Outputs<Value>> sorted_values, Var<usize> rows, Var<u32> length,
             Var<u32> kept, Var<u32> levels, Comptime<u32> tile, Comptime<KeyOrder> order) {
  const Shared<Key> all_numbers(tile);
  const Shared<u32> all_positions(tile);
  const Slice<Key> numbers = all_numbers.unchecked();
  const Slice<u32> positions = all_positions.unchecked();
  const Var<u32> last = (Var<u32>(1) << levels) - 1;
  const auto row_of = [&](const Var<u32>& place) -> Var<usize> {
    return (cube_pos() * *tile + place) >> levels;
  };
  cube_for (place, range(unit_pos(), *tile, cube_dim())) {
    const Var<u32> position = place & last;
    const Var<bool> exists = (row_of(place) < rows) & (position < length);
    const Var<Key> key = keys.read(row_of(place) * length + position, 1, exists)[0];
    numbers[place] = select(exists, (*order)(key), ~Key{0});
    positions[place] = position;
  }
  sync_cube();
  cube_for (level, range(levels)) {
    cube_for (step, range(level + 1)) {
      const Var<u32> apart = Var<u32>(1) << (level - step);
      cube_for (base, range<u32>(0, tile / 2, cube_dim())) {
        const Var<u32> pair = base + unit_pos();
        const Var<u32> low = 2 * pair - (pair & (apart - 1));
        const Var<u32> high = low + apart;
        const std::array<Var<Key>, 2> number{numbers[low], numbers[high]};
        const std::array<Var<u32>, 2> position{positions[low], positions[high]};
        const Var<bool> falls =
            (number[0] > number[1]) | ((number[0] == number[1]) & (position[0] > position[1]));
        cube_if (falls == (((low & last) >> level & 2) == 0)) {
          numbers[low] = number[1];
          numbers[high] = number[0];
          positions[low] = position[1];
          positions[high] = position[0];
        }
      }
      sync_cube();
    }
  }
  cube_for (place, range(unit_pos(), *tile, cube_dim())) {
    cube_if ((row_of(place) < rows) & ((place & last) < kept)) {
      const Var<usize> from = row_of(place) * length + positions[place];
      const Var<usize> to = row_of(place) * kept + (place & last);
      sorted_keys.write(to, keys.read(from, 1));
      if (sorted_values)
        sorted_values->write(to, splat(value_or_position(values, from, positions[place]), 1));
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
  const u32 units = std::min(tile_units(features), 256U);
  const u32 tile = std::max(padded, 2 * units);
  const Grid grid{CubeCount{divide_up(from.count, tile / padded)}, CubeDim{units}};
  with_held_types(from, [&]<class Key, class Value>(Key /*key*/, Value /*value*/) {
    if (is_like_cpu(features)) {
      return launch<place_by_counting<Key, Value>>(
          stream, {CubeCount{from.count}, CubeDim{features.plane_dim}}, from.keys, from.values,
          to.keys, to.values, from.length, to.length, order);
    }
    launch<bitonic<Key, Value>>(stream, grid, from.keys, from.values, to.keys, to.values,
                                from.count, from.length, to.length, std::countr_zero(padded), tile,
                                order);
  });
}

} // namespace cube::detail
