// Attention on tensor cores for a few rows, as in decoding. Keys and values go from memory straight
// to registers, in vectors of 8: a dot product does not care for the order of its terms, and the
// output's columns are put in order at the end. The planes of a cube take steps of keys in turn.

#include "stdlib/attention/softmax.hpp"
#include "stdlib/attention/splits.hpp"
#include "stdlib/clusters.hpp"

namespace cube::detail {
namespace {

constexpr u32 planes = 4;
constexpr u32 lanes = 8;
/// The most columns of the output that a plane has. Two share the keys of a wider one.
constexpr u32 most_columns = 128;
constexpr f32 ln2 = std::numbers::ln2_v<f32>;

/// A unit's number among the eight that share a row of an operand, and among the four of the other.
Var<u32> line() { return unit_pos_plane() / 4; }
Var<u32> quarter() { return unit_pos_plane() % 4; }

u32 step_for(std::size_t dimension) { return dimension <= 64 ? 32 : 16; }
u32 resident_for(std::size_t dimension, u32 rows) { return dimension > 64 || rows > 8 ? 2 : 3; }

/// A step's keys. Each unit knows where one of them lies.
struct Places {
  /// The `vector` of the step's key number `key`, as pairs.
  template <class F>
  [[nodiscard]] Var<Vector<u32>> read(const Cache& cache, const Var<u32>& head, const Var<u32>& key,
                                      const Var<u32>& vector) const {
    return bit_cast<u32>(
        cast<F>(cache.view.read_unchecked({plane_shuffle(page, key), head, plane_shuffle(slot, key),
                                           min(vector, cache.vectors - 1)})));
  }

  Var<u32> page;
  Var<u32> slot;
};

/// A row that does not exist repeats one that does.
template <class F>
Matrix<F> queries_of(const View<const Vector<F>, Coordinates>& q, const RowBlock& rows,
                     u32 vectors) {
  Matrix<F> queries(MatrixUse::left, 16, divide_up(vectors, 4) * 32);
  for (u32 row = 0; row < rows.count; row += 8) {
    for (u32 i = 0; i < queries.columns() / 32; ++i) {
      const Var<u32> vector = 4 * i + quarter();
      Coordinates at = rows.place(row + line(), min(vector, vectors - 1));
      at[2] = min(at[2], rows.batch.queries - 1);
      const Var<Vector<u32>> pairs =
          select(vector < vectors, bit_cast<u32>(q.read_unchecked(at)), 0);
      for (u32 pair = 0; pair < 4; ++pair)
        queries.set(2 * (8 * i + 2 * pair + row / 8), bit_cast<F>(lanes_of(pairs, pair, 1)));
    }
  }
  return queries;
}

template <class F>
Matrix<F> keys_of(const Cache& keys, const Places& places, const Var<u32>& head, u32 step) {
  Matrix<F> all(MatrixUse::right, divide_up(keys.vectors, 4) * 32, step);
  for (u32 eight = 0; eight < step / 8; ++eight) {
    for (u32 i = 0; i < all.rows() / 32; ++i) {
      const Var<Vector<F>> own =
          bit_cast<F>(places.read<F>(keys, head, 8 * eight + line(), 4 * i + quarter()));
      for (u32 half = 0; half < 2; ++half)
        all.set(4 * ((2 * i + half) * (step / 8) + eight), lanes_of(own, 4 * half, 4));
    }
  }
  return all;
}

/// Column `n` of the `8 i + j`th eight is lane `j` of vector `first + 8 i + n`.
template <class F>
Matrix<F> values_of(const std::vector<Var<Vector<u32>>>& loaded, u32 step, u32 columns) {
  Matrix<F> all(MatrixUse::right, step, columns);
  const u32 across = columns / 64;
  for (u32 pair = 0; pair < step / 8; ++pair) {
    for (u32 eight = 0; eight < columns / 8; ++eight) {
      const auto word = [&](u32 key) {
        return loaded[(2 * pair + key) * across + eight / 8][eight % 8 / 2];
      };
      const Var<u32> both = byte_permute(word(0), word(1), eight % 2 == 0 ? 0x5410 : 0x7632);
      all.set(4 * (pair / 2 * (columns / 8) + eight) + 2 * (pair % 2), bit_cast<F>(splat(both, 1)));
    }
  }
  return all;
}

/// Merges the planes' rows, and writes them.
template <class F>
void finish(const Matrix<f32>& sums, const RunningSoftmax& softmax, u32 slabs,
            const RowResults<F>& results) {
  const u32 count = results.rows.count;
  const u32 columns = sums.columns();
  const Shared<f32> all(planes * count * (columns + 4));
  const Shared<Vector<f32>> statistics(planes * count, 2);
  for (u32 half = 0; half < count / 8; ++half) {
    const Var<u32> row = plane_pos() * count + 8 * half + line();
    for (u32 i = 0; i < columns / 4; i += 4) {
      // The unit has 16 neighbours of each 64.
      std::vector<Var<f32>> four;
      for (u32 j = i; j < i + 4; ++j)
        four.push_back(sums.get(4 * (j / 16 * 8 + j % 8) + 2 * half + j / 8 % 2));
      all.as<f32>(4)[row * (columns / 4 + 1) + i / 16 * 16 + 4 * quarter() + i % 16 / 4] =
          concat(four);
    }
    cube_if (quarter() == 0) statistics[row] = softmax.statistics(half);
  }
  sync_cube();
  cube_for (i, range(unit_pos(), count * results.columns, cube_dim())) {
    const Var<u32> row = i / results.columns;
    const Var<u32> column = i % results.columns;
    cube_if (results.rows.query(row) >= results.rows.batch.queries) cube_break;
    const auto row_in = [&](u32 set) -> Var<u32> {
      return (set * slabs + column / columns) * count + row;
    };
    Var<f32> greatest = -INFINITY;
    for (u32 set = 0; set < planes / slabs; ++set)
      greatest = max(greatest, statistics[row_in(set)][0]);
    Var<f32> sum;
    Var<f32> total;
    for (u32 set = 0; set < planes / slabs; ++set) {
      const Var<Vector<f32>> own = statistics[row_in(set)];
      const Var<f32> share = fast_exp2(own[0] - origin_for(greatest));
      sum += share * all[row_in(set) * (columns + 4) + column % columns];
      total += share * own[1];
    }
    results.write(row, column, select(total == 0, 0, sum / total));
    cube_if (column == 0) results.write_total(row, greatest, total, ln2);
  }
}

template <class F>
void decode(View<const Vector<F>, Coordinates> q, Cache keys, Cache values,
            View<F, Coordinates> out, Batch batch, Cubes cubes, std::optional<Pages> pages,
            std::optional<Partial> partial, Comptime<bool> scales_first) {
  const u32 widest = std::max(keys.dimension(), values.dimension());
  const u32 step = step_for(widest);
  const auto slabs = static_cast<u32>(divide_up(values.dimension(), most_columns));
  const u32 columns = values.dimension() <= 64 ? 64 : most_columns;
  const u32 reach = planes / slabs * step;
  // Whether the registers hold a step's keys and its values at once.
  const bool has_room = widest <= most_columns || !is_before_hopper(features());
  keep_resident(resident_for(widest, cubes.rows));
  const RowBlock rows(batch, cubes);
  const Sequence& sequence = rows.sequence;
  const Matrix<F> queries = queries_of(q, rows, keys.vectors);
  const auto [begin, all_end] = rows.keys_of(0, rows.count);
  const Var<u32> share =
      ((all_end - begin + (reach - 1)) / reach + cubes.splits - 1) / cubes.splits * reach;
  const Var<u32> start = begin + rows.split * share + plane_pos() / slabs * step;
  const Var<u32> end = min(begin + (rows.split + 1) * share, all_end);

  // Keys past the end repeat the last one. A page that does not exist is reported after the cube's
  // barrier.
  Var<bool> has_pages = true;
  const auto places_from = [&](const Var<u32>& first) {
    const auto [page, slot] =
        rows.place_of_key(min(first + unit_pos_plane() % step, end - 1), pages);
    return Places{cast<u32>(page), slot};
  };
  Matrix<f32> sums(MatrixUse::sums, 16, columns);
  RunningSoftmax softmax;
  Places next;
  cube_if (start < end) next = places_from(start);
  cube_for (first, range(start, end, reach)) {
    Places places = next;
    if (pages) {
      has_pages &= plane_all(places.page < keys.view.shape()[0]);
      cube_if (!has_pages) cube_break;
    }
    const Matrix<F> key_matrix = keys_of<F>(keys, places, rows.shared_head, step);
    std::vector<Var<Vector<u32>>> loaded;
    const auto load_values = [&] {
      for (u32 key = 0; key < step / 4; ++key) {
        for (u32 i = 0; i < columns / 64; ++i) {
          loaded.push_back(
              places.read<F>(values, rows.shared_head, key / 2 * 8 + 2 * quarter() + key % 2,
                             plane_pos() % slabs * (most_columns / lanes) + 8 * i + line()));
        }
      }
    };
    if (has_room) load_values();
    next = places_from(first + reach);

    Matrix<f32> scores(MatrixUse::sums, 16, step);
    mma(queries, key_matrix, scores);
    if (!has_room) load_values();
    for (u32 i = 0; i < scores.size(); ++i) {
      const Var<u32> row = scores.row(i);
      const Var<i32> key = cast<i32>(first + scores.column(i));
      Var<f32> score = scores.get(i);
      if (scales_first) score = sequence.score(score, rows.head(row), rows.query(row), key);
      const bool exists = i / 2 % 2 * 8 < rows.count;
      scores.set(i, exists ? Var<f32>(select(sequence.sees(rows.query(row), key), score, -INFINITY))
                           : Var<f32>(0));
    }
    const PerRow<f32> shrink =
        softmax.add(scores, scales_first ? Var<f32>(log2e) : Var<f32>(batch.scale * log2e));
    sums = cube::elementwise(sums, shrink, std::multiplies());
    mma(as_operand<F>(scores), values_of<F>(loaded, step, columns), sums);
  }
  finish(sums, softmax, slabs, RowResults<F>{rows, out, partial, cubes.splits, values.dimension()});
  if (partial && cluster_dim() > 1) {
    merge_in_cluster(rows, *partial, values.dimension(), ln2,
                     [&](const Var<u32>& row, const Var<u32>& column, const Var<f32>& value) {
                       out.write(rows.place(row, column), cast<F>(value));
                     });
  }
  if (pages) RowBlock::assert_pages(has_pages);
}

} // namespace

bool suits_decoding(const AttentionJob& job, const Features& features) {
  const DType type = job.q.type;
  // `bf16` has the range of whatever a view gives.
  const auto fits = [&](const AnyCache& cache) {
    return cache.shape[3] % lanes == 0 && cache.shape[0] <= UINT32_MAX &&
           (type == DType::bf16 || (cache.tensor && cache.tensor->type == type));
  };
  const bool has_mma = type == DType::f16 ? features.mma_f16 : features.mma_bf16;
  return type != DType::f32 && has_mma && features.plane_dim == 32 &&
         features.max_shared_bytes >= 48 * 1024 && fits(job.k) && fits(job.v);
}

void attend_for_decoding(const Stream& stream, const AttentionJob& job) {
  constexpr std::size_t most_cluster = 8;
  const Features& features = stream.device().features();
  const std::size_t widest = std::max(job.k.shape[3], job.v.shape[3]);
  const u32 rows = shared_rows(job) > 8 && widest <= most_columns ? 16 : 8;
  const std::size_t blocks = divide_up(shared_rows(job), rows);
  const std::size_t cubes = job.out.shape[0] * job.k.shape[1] * blocks;
  const std::size_t round = std::size_t{planes} * step_for(widest);
  const std::size_t resident = resident_for(widest, rows);
  std::size_t splits = splits_for(job, cubes, resident, round, features);
  // A second round costs less than a second kernel.
  if (key_capacity(job) <= 2 * round) splits = 1;
  const std::size_t cluster = std::bit_floor(splits);
  const bool in_cluster =
      features.clusters && splits > 1 && splits <= most_cluster &&
      (cluster == 2 ||
       cubes * cluster <= usable_by_clusters(resident * features.processors, cluster));
  if (in_cluster) splits = cluster;
  const auto attend = [&](const PartialArgument& partial) {
    dispatch<f16, bf16>(job.q.type, [&]<class F>(F /*zero*/) {
      launch<decode<F>>(
          stream, {CubeCount{cubes * splits}, CubeDim{32 * planes}, in_cluster ? splits : 1},
          view_of(typed<F>(job.q)).vectorized(lanes), CacheArgument{job.k, lanes},
          CacheArgument{job.v, lanes}, typed<F>(job.out), job, std::tuple(rows, blocks, splits),
          pages_of(job), partial, scales_first(job));
    });
  };
  in_cluster ? attend(partial_for(stream, job, splits))
             : run_in_splits(stream, job, splits, ln2, attend);
}

} // namespace cube::detail
