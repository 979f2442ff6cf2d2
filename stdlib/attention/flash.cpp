// FlashAttention on tensor cores. Each plane has 16 queries, and the cube goes backwards through
// the tiles of keys that any of its queries sees. Values come a step after their keys, so that on
// Hopper the softmax of one tile overlaps the second matmul of the tile before.

#include "stdlib/attention/sequence.hpp"

#include <numbers>

namespace cube::detail {
namespace {

constexpr f32 log2e = std::numbers::log2e_v<f32>;

Var<f32> fast_exp2(const Var<f32>& x) {
  const FastMath fast;
  return exp2(x);
}

/// The softmax of a plane's rows so far. Scores count in powers of 2.
class RunningSoftmax {
public:
  /// Turns `scores * factor` into weights, for a positive factor. Gives what the earlier weights
  /// must be multiplied by.
  PerRow<f32> add(Matrix<f32>& scores, Var<f32> factor) {
    const PerRow<f32> before = greatest_;
    Var<bool> is_huge;
    greatest_ = cube::elementwise(before, row_max(scores),
                                  [&](auto old, auto now) { return max(old, now * factor); });
    const PerRow<f32> origin = cube::elementwise(greatest_, [&](const Var<f32>& most) {
      is_huge |= abs(origin_for(most)) > 0x1p20F;
      return origin_for(most);
    });
    // The fused product below would lie far from the rounded one above.
    cube_if (plane_any(is_huge)) {
      scores = cube::elementwise(scores, [&](auto score) { return score * factor; });
      factor = 1;
    }
    scores = cube::elementwise(
        scores, origin, [&](auto score, auto most) { return fast_exp2(score * factor - most); });
    PerRow<f32> shrink =
        cube::elementwise(before, origin, [](auto old, auto now) { return fast_exp2(old - now); });
    total_ = cube::elementwise(total_, shrink, row_sum(scores),
                               [](auto old, auto by, auto more) { return old * by + more; });
    return shrink;
  }

  [[nodiscard]] Matrix<f32> normalized(const Matrix<f32>& sums) const {
    const PerRow<f32> share = cube::elementwise(total_, [](auto all) { return 1 / all; });
    return cube::elementwise(sums, share,
                             [](auto sum, auto by) { return select(isinf(by), 0, sum * by); });
  }
  [[nodiscard]] PerRow<f32> log_sums() const {
    return cube::elementwise(greatest_, total_,
                             [](auto most, auto all) { return most / log2e + log(all); });
  }

private:
  PerRow<f32> greatest_{16, -INFINITY};
  PerRow<f32> total_{16};
};

/// A weight of zero would not hide a NaN in the rows from `first` on.
template <class F>
void clear_rows(const Tile<F>& tile, const Var<u32>& first) {
  const u32 vectors = tile.columns() / 8;
  cube_for (i, range(first * vectors + unit_pos(), tile.rows() * vectors, cube_dim()))
    tile.vector(i / vectors, i % vectors, 8) = 0;
  publish_tiles();
  sync_cube();
}

/// From one row of a head on.
template <class T>
Slice<T> rows_from(const Tensor<T>& tensor, const Coordinates& at) {
  return tensor.slice(
      at[0] * tensor.stride(0) + at[1] * tensor.stride(1) + at[2] * tensor.stride(2), tensor.len());
}

template <class F>
void flash(Tensor<const F> q, TileSource<F> k, TileSource<F> v, Tensor<F> out, Batch batch,
           Var<u32> tiles_down, Comptime<u32> planes, Comptime<u32> stages,
           Comptime<bool> scales_first) {
  const auto keys = static_cast<i32>(k.rows());
  const auto rows = static_cast<i32>(16 * planes);
  const Var<u32> own = cast<u32>(cube_pos());
  const Var<u32> number = own / tiles_down / batch.heads;
  const Var<u32> head = own / tiles_down % batch.heads;
  // Later queries have more keys, so they start first.
  const Var<i32> top = cast<i32>(tiles_down - 1 - own % tiles_down) * rows;
  const Sequence sequence(batch, number);
  const Var<i32> bottom = min(top + rows, sequence.queries()) - 1;
  const Var<i32> last_tile = max(sequence.end(bottom) - 1, 0) / keys;
  const Var<i32> tiles =
      select(bottom < top, 1, max(last_tile + 1 - sequence.begin(top) / keys, 1));

  const Var<u32> shared_head = head / batch.group;
  const auto backwards = [&](i32 lag) {
    return [&, lag](const Var<u32>& step) {
      const Var<i32> back = cast<i32>(step) - lag;
      // The step that needs no tile takes one outside the tensor.
      return TileIndex{
          number, shared_head,
          select((back >= 0) & (back < tiles), cast<u32>(last_tile - back), batch.keys), 0};
    };
  };
  TilePipeline pipeline(tiles + 1, {.stages = stages, .unchecked = true}, Feed{k, backwards(0)},
                        Feed{v, backwards(1)});

  pipeline.run([&] {
    const Var<i32> first_query = top + cast<i32>(plane_pos_role() * 16);
    const Var<u32> first_row = min(cast<u32>(first_query), batch.queries);
    const Var<u32> own_rows = batch.queries - first_row;
    const Coordinates corner{number, head, first_row};
    Matrix<F> queries(MatrixUse::left, 16, k.columns());
    queries.load(rows_from(q, corner), q.stride(2), {own_rows, q.shape(3)});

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

    softmax.normalized(sums).store(rows_from(out, corner), out.stride(2), {own_rows, out.shape(3)});
    if (batch.log_sums) {
      const Var<usize> first = cast<usize>(own / tiles_down) * batch.queries + first_row;
      softmax.log_sums().store(batch.log_sums->slice(first, first + own_rows));
    }
    sequence.assert_lengths();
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
  const bool scales_first = job.score != nullptr || scale_of(job) < 0x1p-100F;

  // A unit holds its queries, its sums, and a tile's scores and weights. `mma` also needs registers
  // for its right operand, and loads that are not asynchronous need theirs.
  const u32 spare = (features.async_mma     ? 200
                     : features.async_loads ? 168
                                            : 128) -
                    (scales_first ? 32 : 0);
  const u32 fixed = key_columns / 4 + value_columns / 2;
  const u32 room = features.max_shared_bytes / bytes_of_key(job);
  const u32 keys = std::clamp(
      std::bit_floor(std::min((spare - std::min(fixed, spare)) * 4 / 3, room / 2)), 16U, 128U);
  const bool is_small = shape[2] <= 64 || fixed > 128 || features.max_cube_dim < 256;
  const u32 planes = is_small ? 4 : 8;
  const std::size_t tiles_down = divide_up(shape[2], std::size_t{16} * planes);
  const std::size_t cubes = shape[0] * shape[1] * tiles_down;
  if (cubes > INT32_MAX) throw Error("attention takes fewer than 2^31 tiles of queries");
  dispatch<f16, bf16>(job.q.type, [&]<class F>(F /*zero*/) {
    // NOLINTBEGIN(*-optional-access): `suits_tensor_cores`
    launch<flash<F>>(stream, {CubeCount{cubes}, pipeline_dim(device, planes)}, typed<F>(job.q),
                     tile_source(device, typed<F>(*job.k.tensor), keys, key_columns),
                     tile_source(device, typed<F>(*job.v.tensor), keys, value_columns),
                     typed<F>(job.out), job, tiles_down, planes, std::min(3U, room / keys),
                     scales_first);
    // NOLINTEND(*-optional-access)
  });
}

} // namespace cube::detail
