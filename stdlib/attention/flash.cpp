// FlashAttention on tensor cores. Each plane has 16 queries, and the cube goes backwards through
// the tiles of keys that any of its queries sees. Values come a step after their keys, so that on
// Hopper the softmax of one tile overlaps the second matmul of the tile before.

#include "stdlib/attention/plane_rows.hpp"
#include "stdlib/attention/softmax.hpp"

namespace cube::detail {
namespace {

/// A weight of zero would not hide a NaN in the rows from `first` on.
template <class F>
void clear_rows(const Tile<F>& tile, const Var<u32>& first) {
  const u32 vectors = tile.columns() / 8;
  cube_for (i, range(first * vectors + unit_pos(), tile.rows() * vectors, cube_dim()))
    tile.vector(i / vectors, i % vectors, 8) = 0;
  publish_tiles();
  sync_cube();
}

/// A cube's queries, and the tiles of keys that they see.
struct Work {
  /// Later queries have more keys, so they start first. A cube that stays for many tiles gets early
  /// and late ones in turn.
  Work(const Batch& batch, const MatmulPosition& tile, const Var<u32>& tiles_down, u32 rows,
       u32 keys, bool stays)
      : own(cast<u32>(tile.batch)), number(own / batch.heads), head(own % batch.heads),
        sequence(batch, number) {
    const Var<u32> down = cast<u32>(tile.row) / rows;
    top = cast<i32>((tiles_down - 1 - (stays ? Var<u32>((down + own) % tiles_down) : down)) * rows);
    const Var<i32> bottom = min(top + cast<i32>(rows), sequence.queries()) - 1;
    const auto size = static_cast<i32>(keys);
    last_tile = max(sequence.end(bottom) - 1, 0) / size;
    tiles = select(bottom < top, 1, max(last_tile + 1 - sequence.begin(top) / size, 1));
  }

  /// Among the heads of all sequences.
  Var<u32> own;
  Var<u32> number;
  Var<u32> head;
  Sequence sequence;
  Var<i32> top;
  Var<i32> last_tile;
  Var<i32> tiles;
};

template <class F>
void flash(Tensor<const F> q, TileSource<F> k, TileSource<F> v, Tensor<F> out, Batch batch,
           TileScheduler scheduler, Var<u32> tiles_down, Comptime<u32> stages, Comptime<bool> stays,
           Comptime<bool> scales_first, Comptime<bool> has_vectors, Comptime<bool> fetches) {
  const auto keys = static_cast<i32>(k.rows());
  const auto work_of = [&](const MatmulPosition& tile) {
    return Work(batch, tile, tiles_down, scheduler.rows(), k.rows(), stays);
  };
  const auto backwards = [&](i32 lag) {
    return [&, lag](const MatmulPosition& tile, const Var<u32>& step) {
      const Work work = work_of(tile);
      // The step that needs no tile takes its neighbour's, as TMA is slow outside a tensor.
      const Var<i32> back = clamp(cast<i32>(step) - lag, 0, work.tiles - 1);
      return TileIndex{work.number, work.head / batch.group, cast<u32>(work.last_tile - back), 0};
    };
  };
  TilePipeline pipeline(
      scheduler, [&](const MatmulPosition& tile) { return cast<u32>(work_of(tile).tiles + 1); },
      {.stages = stages, .unchecked = true}, Feed{k, backwards(0)}, Feed{v, backwards(1)});

  // The scheduler deals one column of tiles in order.
  const auto fetch_queries_after = [&](const MatmulPosition& tile) {
    const Var<u32> next =
        cast<u32>(tile.batch * tiles_down + tile.row / scheduler.rows() + cube_count());
    const Work work = work_of({next / tiles_down, next % tiles_down * scheduler.rows(), 0});
    const Var<u32> row = min(cast<u32>(work.top) + plane_pos_role() * 16, batch.queries);
    PlaneRows(q, {work.number, work.head, row}, batch.queries - row, has_vectors).fetch();
  };
  const auto attend = [&](const MatmulPosition& position) {
    const Work work = work_of(position);
    const auto& [own, number, head, sequence, top, last_tile, tiles] = work;
    const Var<i32> first_query = top + cast<i32>(plane_pos_role() * 16);
    const Var<u32> first_row = min(cast<u32>(first_query), batch.queries);
    const Var<u32> own_rows = batch.queries - first_row;
    const Coordinates corner{number, head, first_row};
    Matrix<F> queries(MatrixUse::left, 16, k.columns());
    PlaneRows(q, corner, own_rows, has_vectors).load(queries);

    Matrix<f32> scores(MatrixUse::sums, 16, k.rows());
    Matrix<f32> sums(MatrixUse::sums, 16, v.columns());
    RunningSoftmax softmax;
    const auto weigh = [&](const Var<i32>& tile) {
      const Var<i32> first_key = tile * keys;
      for (u32 i = 0; i < scores.size() && scales_first; ++i) {
        scores.set(i, sequence.score(scores.get(i), head, first_query + cast<i32>(scores.row(i)),
                                     first_key + cast<i32>(scores.column(i))));
      }
      cube_if (!(sequence.sees(first_query + 15, first_key) &
                 sequence.sees(first_query, first_key + (keys - 1)))) {
        scores = masked(scores, -INFINITY, [&](auto row, auto key) {
          return sequence.sees(first_query + cast<i32>(row), first_key + cast<i32>(key));
        });
      }
      return softmax.add(scores, scales_first ? Var<f32>(log2e) : Var<f32>(batch.scale * log2e));
    };
    const auto clear_padding = [&](const Tile<F>& tile, const Var<bool>& is_last) {
      const Var<i32> present = sequence.keys() - last_tile * keys;
      if (batch.key_lengths)
        cube_if (is_last & (present < keys)) clear_rows(tile, cast<u32>(present));
    };

    const Tile<F> last_keys = std::get<0>(pipeline.take());
    // The mask hides these keys, but `check` reports them if a cache has never been written there.
    clear_padding(last_keys, true);
    mma_async(queries, last_keys.transposed(), scores, false);
    if (fetches) fetch_queries_after(position);
    mma_wait(scores);
    weigh(last_tile);
    cube_for (step, range(1, tiles)) {
      const Matrix<F> weights = as_operand<F>(scores);
      const auto [key_tile, value_tile] = pipeline.take();
      clear_padding(value_tile, step == 1);
      mma_async(queries, key_tile.transposed(), scores, false);
      mma_async(weights, value_tile, sums);
      mma_wait(scores, 1);
      const PerRow<f32> shrink = weigh(last_tile - step);
      mma_wait(sums);
      sums = cube::elementwise(sums, shrink, std::multiplies());
    }
    const Matrix<F> weights = as_operand<F>(scores);
    const Tile<F> value_tile = std::get<1>(pipeline.take());
    clear_padding(value_tile, tiles == 1);
    mma_async(weights, value_tile, sums);
    mma_wait(sums);
    pipeline.release();

    PlaneRows(out, corner, own_rows, has_vectors).store(softmax.normalized(sums));
    if (batch.log_sums) {
      const Var<usize> first = cast<usize>(own) * batch.queries + first_row;
      softmax.log_sums().store(batch.log_sums->slice(first, first + own_rows));
    }
  };
  pipeline.run([&] {
    scheduler.for_each(attend);
    if (batch.query_lengths || batch.key_lengths)
      scheduler.for_each(
          [&](const MatmulPosition& tile) { work_of(tile).sequence.assert_lengths(); });
  });
}

/// Of a tile that holds a head dimension.
u32 columns_for(std::size_t dimension) { return static_cast<u32>(divide_up(dimension, 32) * 32); }

u32 bytes_of_key(const AttentionJob& job) {
  return 2 * (columns_for(job.k.shape[3]) + columns_for(job.v.shape[3]));
}

} // namespace

bool suits_tensor_cores(const AttentionJob& job, const Features& features) {
  const DType type = job.q.type;
  const auto is_plain = [&](const AnyCache& cache) {
    return cache.tensor && cache.tensor->type == type;
  };
  const bool has_mma = type == DType::f16 ? features.mma_f16 : features.mma_bf16;
  return type != DType::f32 && has_mma && features.plane_dim == 32 && is_plain(job.k) &&
         is_plain(job.v) && !job.options.page_table && job.q.shape[2] >= 16 &&
         job.k.shape[2] != 0 && job.q.strides[3] == 1 && job.out.strides[3] == 1 &&
         features.max_shared_bytes >= 2 * 16 * bytes_of_key(job);
}

void attend_on_tensor_cores(const Stream& stream, const AttentionJob& job) {
  const Device device = stream.device();
  const Features& features = device.features();
  const Shape& shape = job.q.shape;
  const u32 key_columns = columns_for(shape[3]);
  const u32 value_columns = columns_for(job.v.shape[3]);

  // A unit holds its queries, its sums, and a tile's scores and weights. `mma` also needs registers
  // for its right operand, and loads that are not asynchronous need theirs.
  const u32 spare = (features.async_mma     ? 200
                     : features.async_loads ? 168
                                            : 128) -
                    (scales_first(job) ? 32 : 0);
  const u32 fixed = key_columns / 4 + value_columns / 2;
  const u32 room = features.max_shared_bytes / bytes_of_key(job);
  const u32 keys = std::clamp(
      std::bit_floor(std::min((spare - std::min(fixed, spare)) * 4 / 3, room / 2)), 16U, 128U);
  // On Blackwell, eight planes and a producer start with too few for a function of the score.
  const bool is_small = shape[2] <= 64 || fixed > 128 || features.max_cube_dim < 256 ||
                        (features.roles && !features.async_mma && scales_first(job));
  const u32 planes = is_small ? 4 : 8;
  const std::size_t tiles_down = divide_up(shape[2], std::size_t{16} * planes);
  const std::size_t cubes = shape[0] * shape[1] * tiles_down;
  if (cubes > INT32_MAX) throw Error("attention takes fewer than 2^31 tiles of queries");
  const TileSchedule schedule({shape[0] * shape[1], shape[2], 1}, 16 * planes, 1);
  // Cubes that stay take their tiles in turn, which is even only if those are alike, or many.
  const AttentionOptions& options = job.options;
  const bool stays = !options.query_lengths && !options.key_lengths &&
                     (!options.causal || cubes >= 2 * tiles_down * features.processors);
  const CubeDim dim = pipeline_dim(device, planes);
  const Grid grid =
      stays && features.roles ? schedule.persistent_grid(device, dim) : schedule.grid(dim);
  dispatch<f16, bf16>(job.q.type, [&]<class F>(F /*zero*/) {
    // NOLINTBEGIN(*-optional-access): `suits_tensor_cores`
    launch<flash<F>>(stream, grid, typed<F>(job.q),
                     tile_source(device, typed<F>(*job.k.tensor), keys, key_columns),
                     tile_source(device, typed<F>(*job.v.tensor), keys, value_columns),
                     typed<F>(job.out), job, schedule, tiles_down, std::min(3U, room / keys),
                     stays && options.causal, scales_first(job),
                     has_row_vectors(job.q) && has_row_vectors(job.out), stays && features.roles);
    // NOLINTEND(*-optional-access)
  });
}

} // namespace cube::detail
