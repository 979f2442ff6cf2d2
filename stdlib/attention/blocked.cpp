// Attention in `f32` for many rows on a CPU, where a plane is a register. Each unit has two rows of
// a panel, so a softmax needs no exchange. A step of keys and values is decoded once for all
// panels, and both matmuls keep as many sums as there are registers for.

#include "stdlib/attention/rows.hpp"

namespace cube::detail {
namespace {

constexpr u32 step = 48;
/// A unit's rows in a panel.
constexpr u32 across = 2;

u32 down() { return plane_dim() == 16 ? 12 : 6; }
u32 panel_rows() { return across * plane_dim(); }
Var<u32> row_of(const Var<u32>& panel, u32 part) {
  return (panel * across + part) * plane_dim() + unit_pos();
}

/// A step of keys or values in shared memory, with room for whole blocks of columns.
class Step {
public:
  explicit Step(const Cache& cache)
      : stride((cache.dimension() + down() - 1) / down() * down()), cache_(cache),
        memory_(step * stride) {
    cube_for (i, range(unit_pos(), memory_.len(), plane_dim())) memory_[i] = 0;
    sync_plane();
  }

  void load(const Var<u32>& key, const Var<usize>& page, const Var<u32>& head,
            const Var<u32>& slot) const {
    cube_for (first, range<u32>(0, cache_.vectors, plane_dim()).unroll(1)) {
      const Var<u32> column = first + unit_pos();
      cube_if ((cache_.vectors % plane_dim() == 0) | (column < cache_.vectors))
        at(key, column) = cache_.view.read_unchecked({page, head, slot, column})[0];
    }
  }
  [[nodiscard]] Var<f32>& at(const Var<usize>& key, const Var<usize>& column) const {
    return memory_.unchecked()[key * stride + column];
  }

  u32 stride;

private:
  const Cache& cache_;
  Shared<f32> memory_;
};

/// `sums[i * across + part] += common(j, i) * own(j, part)`, for each `j` below `count`.
template <class Common, class Own>
void multiply(std::vector<Var<f32>>& sums, const Var<u32>& count, Common common, Own own) {
  cube_for (j, range(count).unroll(2)) {
    for (u32 i = 0; i < sums.size(); ++i) sums[i] += common(j, i / across) * own(j, i % across);
  }
}

/// An array with so many numbers for each of a unit's rows.
class PerPanel {
public:
  PerPanel(u32 panels, u32 each, f32 value) : each_(each), all_(panels * each * across) {
    cube_for (i, range(all_.len()).unroll(1)) all_[i] = value;
  }
  Var<f32>& operator()(const Var<usize>& panel, const Var<usize>& i, u32 part) {
    return all_.unchecked()[(panel * each_ + i) * across + part];
  }

private:
  u32 each_;
  Array<f32> all_;
};

template <class F>
void attend_blocked(View<const Vector<F>, Coordinates> q, Cache k, Cache v,
                    View<Vector<F>, Coordinates> out, Batch batch, Cubes cubes,
                    std::optional<Pages> pages) {
  const RowBlock rows(batch, cubes);
  const Sequence& sequence = rows.sequence;
  const u32 most_panels = rows.count / panel_rows();
  const Var<u32> panels = min((rows.remaining() + (panel_rows() - 1)) / panel_rows(), most_panels);
  const Step keys(k);
  const Step values(v);
  PerPanel queries(most_panels, k.dimension(), 0);
  PerPanel sums(most_panels, values.stride, 0);
  PerPanel greatest(most_panels, 1, -INFINITY);
  PerPanel totals(most_panels, 1, 0);
  PerPanel weights(1, step, 0);
  const auto loop = [](const Var<u32>& count, u32 by = 1) { return range(0, count, by).unroll(1); };
  cube_for (panel, loop(panels)) {
    for (u32 part = 0; part < across; ++part) {
      Coordinates at = rows.place(row_of(panel, part), 0);
      cube_for (column, loop(k.dimension() / q.width())) {
        at.back() = column;
        const Var<Vector<f32>> run = cast<f32>(q.read_checked(at));
        for (u32 i = 0; i < q.width(); ++i) queries(panel, column * q.width() + i, part) = run[i];
      }
    }
  }

  // Turns a panel's products into weights, and gives what the earlier ones must be multiplied by.
  // A unit's rows go together, which hides the latency of each.
  const auto weigh = [&](const Var<u32>& panel, const Var<u32>& first, const Var<u32>& count) {
    std::array<Var<f32>, across> most;
    for (u32 part = 0; part < across; ++part) most.at(part) = greatest(panel, 0, part);
    cube_for (i, range(count).unroll(2)) {
      for (u32 part = 0; part < across; ++part) {
        const Var<u32> row = row_of(panel, part);
        const Var<i32> key = cast<i32>(first + i);
        const Var<f32> score = select(
            sequence.sees(rows.query(row), key),
            sequence.score(weights(0, i, part), rows.head(row), rows.query(row), key), -INFINITY);
        weights(0, i, part) = score;
        most.at(part) = select(score > most.at(part), score, most.at(part));
      }
    }
    std::array<Var<f32>, across> total;
    cube_for (i, range(count).unroll(2)) {
      for (u32 part = 0; part < across; ++part) {
        // A CPU is slow to multiply subnormals.
        const Var<f32> below = weights(0, i, part) - origin_for(most.at(part));
        const Var<f32> weight = select(below < -64, 0, exp(select(below < -64, 0, below)));
        weights(0, i, part) = weight;
        total.at(part) += weight;
      }
    }
    std::array<Var<f32>, across> shrinks;
    for (u32 part = 0; part < across; ++part) {
      shrinks.at(part) = exp(greatest(panel, 0, part) - origin_for(most.at(part)));
      greatest(panel, 0, part) = most.at(part);
      totals(panel, 0, part) = totals(panel, 0, part) * shrinks.at(part) + total.at(part);
    }
    return shrinks;
  };
  const auto add_step = [&](const Var<u32>& panel, const Var<u32>& first, const Var<u32>& count) {
    cube_for (top, loop(count, down())) {
      std::vector<Var<f32>> block(std::size_t{down()} * across);
      multiply(
          block, k.dimension(),
          [&](const Var<u32>& j, u32 i) { return keys.at(Var<usize>(top) + i, j); },
          [&](const Var<u32>& j, u32 part) { return queries(panel, j, part); });
      for (u32 i = 0; i < block.size(); ++i) weights(0, top + i / across, i % across) = block[i];
    }
    const std::array shrinks = weigh(panel, first, count);
    cube_for (left, loop(values.stride, down())) {
      std::vector<Var<f32>> block;
      block.reserve(std::size_t{down()} * across);
      for (u32 i = 0; i < down() * across; ++i)
        block.emplace_back(sums(panel, left + i / across, i % across) * shrinks.at(i % across));
      multiply(
          block, count,
          [&](const Var<u32>& j, u32 i) { return values.at(j, Var<usize>(left) + i); },
          [&](const Var<u32>& j, u32 part) { return weights(0, j, part); });
      for (u32 i = 0; i < block.size(); ++i) sums(panel, left + i / across, i % across) = block[i];
    }
  };

  const auto [begin, end] = rows.keys_of(0, rows.count);
  cube_for (first, range(begin, end, step)) {
    cube_for (i, loop(min(end - first, step))) {
      const auto [page, slot] = rows.locate(first + i, pages, k);
      keys.load(i, page, rows.shared_head, slot);
      values.load(i, page, rows.shared_head, slot);
    }
    sync_plane();
    cube_for (panel, loop(panels)) {
      const auto [own_begin, own_end] = rows.keys_of(panel * panel_rows(), panel_rows());
      cube_if ((own_begin < min(first + step, own_end)) & (first < own_end))
        add_step(panel, first, min(own_end - first, step));
    }
    sync_plane();
  }

  cube_for (panel, loop(panels)) {
    for (u32 part = 0; part < across; ++part) {
      const Var<u32> row = row_of(panel, part);
      const Var<f32> total = totals(panel, 0, part);
      const Var<f32> share = select(total == 0, 0, 1 / total);
      Coordinates at = rows.place(row, 0);
      cube_if (rows.query(row) < batch.queries) {
        if (batch.log_sums)
          (*batch.log_sums)[rows.index(row)] = greatest(panel, 0, part) + log(total);
        cube_for (column, loop(v.dimension() / out.width())) {
          at.back() = column;
          Var<Vector<f32>> run = splat(Var<f32>(), out.width());
          for (u32 i = 0; i < out.width(); ++i)
            run[i] = select(total == 0, 0, sums(panel, column * out.width() + i, part) * share);
          out.write(at, cast<F>(run));
        }
      }
    }
  }
}

/// Units turn runs of their rows into registers faster than single numbers.
template <class F>
auto in_runs(const AnyMatrix& tensor) {
  return view_of(typed<F>(tensor)).vectorized(std::gcd(static_cast<u32>(tensor.shape[3]), 8U));
}

} // namespace

bool suits_blocks(const AttentionJob& job, const Features& features) {
  return is_like_cpu(features) && shared_rows(job) >= std::size_t{across} * features.plane_dim;
}

void attend_in_blocks(const Stream& stream, const AttentionJob& job) {
  const Features& features = stream.device().features();
  const std::size_t heads = job.q.shape[0] * job.k.shape[1];
  // Large blocks decode each key less often, but must leave every thread some.
  constexpr u32 most_rows = 192;
  const bool has_many =
      heads * (shared_rows(job) / most_rows) >= std::size_t{2} * features.processors;
  const u32 rows = has_many ? most_rows : 32;
  const std::size_t blocks = divide_up(shared_rows(job), rows);
  dispatch<f16, bf16, f32>(job.q.type, [&]<class F>(F /*zero*/) {
    launch<attend_blocked<F>>(stream, {CubeCount{heads * blocks}, CubeDim{features.plane_dim}},
                              in_runs<F>(job.q), CacheArgument{job.k, 1}, CacheArgument{job.v, 1},
                              in_runs<F>(job.out), job, std::tuple(rows, blocks, 1), pages_of(job));
  });
}

} // namespace cube::detail
