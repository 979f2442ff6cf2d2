// Attention in `f32` for a few rows, as in decoding. A cube is one plane. In each step a unit
// scores one key, and then the units share the columns of those keys' values.

#include "stdlib/attention/splits.hpp"

namespace cube::detail {
namespace {

/// A cube's rows and their softmax so far.
class Rows : public RowBlock {
public:
  Rows(const Batch& all, const Cubes& cubes, const Cache& keys, const Cache& values)
      : RowBlock(all, cubes), keys_(keys), values_(values), width_(values.view.width()),
        turns_((values.vectors + plane_dim() - 1) / plane_dim()),
        queries_(count * keys.dimension()), weights_(plane_dim() * count), places_(2 * plane_dim()),
        greatest_(count, -INFINITY), totals_(count), sums_(turns_ * count * width_) {
    cube_for (turn, each_turn())
      for (u32 i = 0; i < count * width_; ++i) sums_[turn * (count * width_) + i] = 0;
  }

  template <class F>
  void load(const View<const F, Coordinates>& q) const {
    cube_for (row, range<u32>(0, count).unroll(is_gpu() ? count : 1)) {
      cube_for (i, range(unit_pos(), keys_.dimension(), plane_dim()).unroll(1))
        queries_[i * count + row] = cast<f32>(q.read_checked(place(row, i)));
    }
    sync_plane();
  }

  /// The first `present` units have a key each, at a `page` and a `slot`. The others repeat one.
  void add(const Var<i32>& key, const Var<u32>& present, const Var<usize>& page,
           const Var<u32>& slot) {
    std::vector<Var<f32>> products(count);
    const u32 width = keys_.view.width();
    cube_for (i, range<u32>(0, keys_.vectors).unroll(is_gpu() ? 4 : 1)) {
      const Var<Vector<f32>> part = keys_.view.read_unchecked({page, shared_head, slot, i});
      for (u32 lane = 0; lane < width; ++lane) {
        for (u32 row = 0; row < count; ++row)
          products[row] += part[lane] * queries_.unchecked()[(i * width + lane) * count + row];
      }
    }
    std::vector<Var<f32>> shrinks;
    for (u32 row = 0; row < count; ++row) {
      const Var<f32> score =
          select((unit_pos() < present) & sequence.sees(query(row), key),
                 sequence.score(products[row], head(row), query(row), key), -INFINITY);
      const Var<f32> most = max(greatest_[row], plane_max(score));
      const Var<f32> weight = exp(score - origin_for(most));
      shrinks.push_back(exp(greatest_[row] - origin_for(most)));
      greatest_[row] = most;
      totals_[row] = totals_[row] * shrinks[row] + weight;
      weights_[unit_pos() * count + row] = weight;
    }
    places_[2 * unit_pos()] = cast<u32>(page);
    places_[2 * unit_pos() + 1] = slot;
    sync_plane();
    add_values(shrinks, present);
    sync_plane();
  }

  template <class F>
  void finish(const RowResults<F>& results) {
    for (u32 row = 0; row < count; ++row) {
      const Var<f32> total = plane_sum(totals_[row]);
      cube_if (query(row) < batch.queries) {
        cube_if (unit_pos() == 0) results.write_total(row, greatest_[row], total, 1);
        cube_for (turn, each_turn()) {
          const Var<u32> vector = turn * plane_dim() + unit_pos();
          for (u32 lane = 0; lane < width_; ++lane) {
            const Var<f32> sum = sums_[(turn * count + row) * width_ + lane];
            cube_if (vector < values_.vectors)
              results.write(row, vector * width_ + lane,
                            Var<f32>(select(total == 0, 0, sum / total)));
          }
        }
      }
    }
  }

private:
  static bool is_gpu() { return plane_dim() >= 32; }

  /// A unit has one vector of the values' columns in each. A GPU keeps them all in registers.
  [[nodiscard]] auto each_turn() const -> decltype(range<u32>(0, 1).unroll(1)) {
    return is_gpu() ? range<u32>(0, turns_).unroll() : range<u32>(0, turns_).unroll(1);
  }

  void add_values(const std::vector<Var<f32>>& shrinks, const Var<u32>& present) {
    cube_for (turn, each_turn()) {
      const Var<u32> vector = min(turn * plane_dim() + unit_pos(), values_.vectors - 1);
      const Slice<f32> kept = sums_.unchecked();
      const Var<u32> first = turn * (count * width_);
      std::vector<Var<f32>> sums;
      sums.reserve(std::size_t{count} * width_);
      for (u32 i = 0; i < count * width_; ++i)
        sums.emplace_back(kept[first + i] * shrinks[i / width_]);
      cube_for (key, range(present).unroll(is_gpu() ? 8 : 1)) {
        const Var<Vector<f32>> part = values_.view.read_unchecked(
            {places_.unchecked()[2 * key], shared_head, places_.unchecked()[2 * key + 1], vector});
        for (u32 i = 0; i < sums.size(); ++i)
          sums[i] += weights_.unchecked()[key * count + i / width_] * part[i % width_];
      }
      for (u32 i = 0; i < sums.size(); ++i) kept[first + i] = sums[i];
    }
  }

  const Cache& keys_;
  const Cache& values_;
  u32 width_;
  u32 turns_;
  /// In these two, the rows lie side by side.
  Shared<f32> queries_;
  Shared<f32> weights_;
  Shared<u32> places_;
  std::vector<Var<f32>> greatest_;
  /// Of the unit's own keys.
  std::vector<Var<f32>> totals_;
  Array<f32> sums_;
};

template <class F>
void attend(View<const F, Coordinates> q, Cache keys, Cache values, View<F, Coordinates> out,
            Batch batch, Cubes cubes, std::optional<Pages> pages, std::optional<Partial> partial) {
  Rows rows(batch, cubes, keys, values);
  rows.load(q);
  const auto [begin, end] = rows.keys_of(0, rows.count);
  const Var<u32> steps =
      ((end - begin + (plane_dim() - 1)) / plane_dim() + cubes.splits - 1) / cubes.splits;
  const Var<u32> own_begin = begin + rows.split * steps * plane_dim();
  cube_for (first, range(own_begin, min(own_begin + steps * plane_dim(), end), plane_dim())) {
    const Var<u32> present = min(end - first, plane_dim());
    const Var<usize> key = first + min(unit_pos(), present - 1);
    const auto [page, slot] = rows.locate(key, pages, keys);
    rows.add(cast<i32>(key), present, page, slot);
  }

  rows.finish(RowResults<F>{rows, out, partial, cubes.splits, values.dimension()});
}

} // namespace

void attend_by_planes(const Stream& stream, const AttentionJob& job) {
  const Features& features = stream.device().features();
  const bool is_gpu = features.plane_dim >= 32;
  const Shape& shape = job.out.shape;
  const std::size_t all_rows = shared_rows(job);
  const auto columns = static_cast<u32>(shape[3]);
  const u32 each = is_gpu ? std::bit_ceil((columns - 1) / features.plane_dim + 1) : 1;
  // A unit holds `each` sums of a row. With 64 in all, RADV 22 never ends compiling for RDNA 3.
  const std::size_t rows = std::min<std::size_t>(std::bit_ceil(all_rows), each > 4 ? 4 : 8);
  const std::size_t blocks = divide_up(all_rows, rows);
  const std::size_t cubes = shape[0] * job.k.shape[1] * blocks;
  const std::size_t splits = splits_for(job, cubes, is_gpu ? 16 : 4, 128, features);
  const CacheArgument keys{job.k, std::gcd(static_cast<u32>(job.k.shape[3]), 8U)};
  const CacheArgument values{job.v, std::gcd(columns, each)};

  run_in_splits(stream, job, splits, 1, [&](const PartialArgument& partial) {
    dispatch<f16, bf16, f32>(job.q.type, [&]<class F>(F /*zero*/) {
      launch<attend<F>>(stream, {CubeCount{cubes * splits}, CubeDim{features.plane_dim}},
                        typed<F>(job.q), keys, values, typed<F>(job.out), job,
                        std::tuple(static_cast<u32>(rows), blocks, splits), pages_of(job), partial);
    });
  });
}

} // namespace cube::detail
