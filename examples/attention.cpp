// FlashAttention's forward pass, softmax(q k^T / sqrt(d)) v, as one kernel for every device.
// Run alone, it checks itself against the host.

#include <cube/cube.hpp>

#include <iostream>
#include <numbers>
#include <random>

using namespace cube;

/// Each plane has 16 queries, and goes through the keys a tile at a time. For each query it keeps
/// the greatest score so far, and its sums are relative to that.
void flash_attention(Slice<const bf16> q, TileSource<bf16> k, TileSource<bf16> v, MatmulOutput out,
                     TileScheduler scheduler, Comptime<u32> stages) {
  const FastMath fast;
  const u32 keys = k.rows();
  const u32 d = k.columns();
  const auto scale = static_cast<f32>(std::numbers::log2e / std::sqrt(d));
  const Var<usize> length = k.shape(1);
  const Var<u32> tiles = cast<u32>((length + (keys - 1)) / keys);

  // The last tile goes first, as only it needs a mask. Values come a step after their keys.
  const auto backwards = [&](u32 lead) {
    return [&, lead](const MatmulPosition& own, const Var<u32>& step) {
      return TileIndex{own.batch, min(max(tiles - step, lead) - lead, tiles - 1), 0};
    };
  };
  TilePipeline pipeline(scheduler, tiles + 1, {.stages = stages, .unchecked = true},
                        Feed{k, backwards(1)}, Feed{v, backwards(0)});

  const auto attend = [&](const MatmulPosition& own) {
    const Var<usize> top = own.row + plane_pos_role() * 16;
    Matrix<bf16> queries(MatrixUse::left, 16, d);
    queries.load(q.slice((own.batch * length + top) * d, q.len()), d,
                 {length - min(top, length), d});

    Matrix<f32> scores(MatrixUse::sums, 16, keys);
    Matrix<f32> sums(MatrixUse::sums, 16, d);
    PerRow<f32> greatest(16, -INFINITY);
    PerRow<f32> total(16);
    // Turns the scores into weights, and gives what the earlier weights must be multiplied by.
    const auto softmax = [&] {
      const PerRow<f32> before = greatest;
      greatest = elementwise(before, row_max(scores),
                             [&](auto old, auto now) { return max(old, now * scale); });
      scores = elementwise(scores, greatest,
                           [&](auto score, auto most) { return exp2(score * scale - most); });
      const auto shrink =
          elementwise(before, greatest, [](auto old, auto now) { return exp2(old - now); });
      total = elementwise(total, shrink, row_sum(scores),
                          [](auto old, auto by, auto more) { return old * by + more; });
      return shrink;
    };

    mma_async(queries, std::get<0>(pipeline.take()).transposed(), scores, false);
    mma_wait(scores);
    const Var<usize> last_keys = length - cast<usize>(tiles - 1) * keys;
    scores = masked(scores, -INFINITY, [&](auto /*row*/, auto key) { return key < last_keys; });
    softmax();

    cube_for (step, range(1, tiles)) {
      const Matrix<bf16> weights = as_operand<bf16>(scores);
      const auto [key_tile, value_tile] = pipeline.take();
      mma_async(queries, key_tile.transposed(), scores, false);
      mma_async(weights, value_tile, sums);
      mma_wait(scores, 1);
      const PerRow<f32> shrink = softmax(); // overlaps the second matmul
      mma_wait(sums);
      sums = elementwise(sums, shrink, std::multiplies());
    }
    const Matrix<bf16> weights = as_operand<bf16>(scores);
    mma_async(weights, std::get<1>(pipeline.take()), sums);
    mma_wait(sums);
    pipeline.release();
    const auto share = elementwise(total, [](auto all) { return 1 / all; });
    out.store(elementwise(sums, share, std::multiplies()), {own.batch, top, 0});
  };
  pipeline.run([&] { scheduler.for_each(attend); });
}

/// The tensors are contiguous, of heads x length x d. `d` is a multiple of 16 up to 128.
void attention(const Device& device, const TensorBuffer<bf16>& q, const TensorBuffer<bf16>& k,
               const TensorBuffer<bf16>& v, const TensorBuffer<bf16>& out) {
  const Features features = device.features();
  const auto d = static_cast<u32>(q.shape()[2]);
  const u32 planes = std::min(8U, features.max_cube_dim / features.plane_dim);
  const TileSchedule schedule(out.shape(), 16 * planes, d);
  // Shared memory has two or three stages. `mma` also needs registers for its right operand.
  const u32 room = features.max_shared_bytes / (2 * d * u32{sizeof(bf16)});
  const u32 keys = std::min(features.async_mma ? 128U : 64U, std::bit_floor(room / 2));
  launch<flash_attention>(device, schedule.persistent_grid(device, pipeline_dim(device, planes)),
                          q.buffer(), tile_source(device, k, keys, d),
                          tile_source(device, v, keys, d), matmul_output(out), schedule,
                          std::min(3U, room / keys));
}

#ifndef CUBE_EXAMPLE_AS_LIBRARY
int main() try {
  constexpr std::size_t heads = 2;
  constexpr std::size_t length = 300;
  constexpr std::size_t d = 128;
  const Device device = Device::open();
  std::mt19937 random(1);
  std::normal_distribution<f32> normal;
  std::array<std::vector<bf16>, 3> inputs;
  for (auto& numbers : inputs)
    std::generate_n(std::back_inserter(numbers), heads * length * d,
                    [&] { return bf16(normal(random)); });
  const auto& [q, k, v] = inputs;
  const auto tensor = [&](const auto& numbers) {
    return TensorBuffer(device.upload(numbers), {heads, length, d});
  };
  const TensorBuffer out(device.empty<bf16>(q.size()), {heads, length, d});
  attention(device, tensor(q), tensor(k), tensor(v), out);

  const std::vector<bf16> got = out.buffer().read();
  bool is_right = true;
  for (std::size_t row = 0; row < heads * length; ++row) {
    std::array<f32, d> sums{};
    f32 total = 0;
    for (std::size_t key = row / length * length; key < (row / length + 1) * length; ++key) {
      f32 score = 0;
      for (std::size_t i = 0; i < d; ++i) score += f32(q[row * d + i]) * f32(k[key * d + i]);
      const f32 weight = std::exp(score / std::sqrt(f32{d}));
      total += weight;
      for (std::size_t i = 0; i < d; ++i) sums.at(i) += weight * f32(v[key * d + i]);
    }
    for (std::size_t i = 0; i < d; ++i)
      is_right &= std::abs(f32(got[row * d + i]) - sums.at(i) / total) < 0.005;
  }
  std::cout << "attention is " << (is_right ? "right" : "wrong") << " on " << device.name() << '\n';
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
#endif
