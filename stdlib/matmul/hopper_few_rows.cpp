// Weights of 4 bits times a few rows, on Hopper. Registers cannot hold enough loads to keep memory
// busy, so a producer brings the nibbles and the other operand through a ring. The planes share a
// cube's columns and each stage's K, and meet only at the end.

#include "stdlib/matmul/weights.hpp"

#include <cube/stdlib/ring.hpp>

namespace cube::detail {
namespace {

u32 steps_in_stage(const MatmulConfig& config) { return config.split * config.lookahead; }

std::size_t shared_bytes(const MatmulConfig& config, const QuantScheme& scheme) {
  constexpr std::size_t barriers_and_gaps = 2048;
  return std::size_t{config.stages} * steps_in_stage(config) * weight_step *
             (config.columns + 4 * config.rows) / 2 +
         PartialSums::size(config) * sizeof(f32) + table_bytes_for(scheme) + barriers_and_gaps;
}

/// The row of a tile that stands at `place` in a `Matrix`. Neighbours lie four apart, so that their
/// nibbles fall into different banks.
Var<u32> row_at(const Var<u32>& place) { return place / 8 * 8 + place % 8 / 2 + place % 2 * 4; }

template <class F>
void hopper_few_rows(TensorMap<const F> a, TensorMap<const u8> nibbles, Weights<F> weights,
                     ExactSums<F> exact, Output out, Var<u32> steps, Comptime<u32> resident,
                     Comptime<MatmulConfig> config) {
  const auto [kernel, rows, columns, planes, stages, lookahead, split, parts] = *config;
  const u32 reach = steps_in_stage(config);
  const u32 groups = planes / split;
  const u32 share = columns / groups;
  const Var<usize> first_column = cube_pos() * columns;
  const Tiles<F> a_tiles(stages, rows, reach * weight_step);
  const Tiles<u8> nibble_tiles(stages, columns, reach * weight_step / 2);
  StageRing ring(stages, planes);
  keep_resident(resident);
  weights->prepare();

  // The accumulator is the output's transpose.
  Matrix<f32> sums(MatrixUse::sums, share, rows);
  const Var<u32> group = plane_pos() % groups;
  const Var<u32> slice = plane_pos() / groups;
  cube_if (unit_pos() == 32 * planes) {
    cube_for (base, range(0, steps, reach)) {
      ring.fill(a_tiles[0].size_bytes() + nibble_tiles[0].size_bytes(),
                [&](const Var<u32>& stage, const Barrier& full) {
                  for (u32 i = 0; i < reach / 2; ++i)
                    copy_async(nibbles, {first_column, (base / 2 + i) * weight_step},
                               nibble_tiles[stage].part(config->columns, weight_step, 0, i), full);
                  copy_async(a, {0, base * weight_step}, a_tiles[stage], full);
                });
    }
  }
  cube_if (plane_pos() < planes) {
    std::vector<Var<u32>> lines;
    for (u32 i = 0; i < share; i += 8)
      lines.push_back(group * share + i + row_at(unit_pos_plane() / 4));
    const auto scales_of = [&](const Var<u32>& step) {
      RowWords scales;
      for (const Var<u32>& line : lines)
        scales.push_back(weights->fetch_beside(min(first_column + line, out.columns - 1),
                                               4 * step + quarter(), 32));
      return scales;
    };
    std::vector<RowWords> ahead;
    ahead.reserve(lookahead);
    for (u32 i = 0; i < lookahead; ++i) ahead.push_back(scales_of(slice * lookahead + i));

    cube_for (base, range(0, steps, reach)) {
      const std::vector<RowWords> scales = ahead;
      for (u32 i = 0; i < lookahead; ++i)
        std::ranges::copy(scales_of(base + reach + slice * lookahead + i), ahead[i].begin());
      const Var<u32> stage = ring.take();
      for (u32 i = 0; i < lookahead; ++i) {
        const Var<u32> step = slice * lookahead + i;
        cube_if (base + step < steps) {
          RowWords words;
          for (std::size_t line = 0; line < lines.size(); ++line) {
            const Var<Vector<u32>> own =
                nibble_tiles[stage].template as<u32>().vector(lines[line], 4 * step + quarter(), 4);
            words.push_back({own[0], own[1], own[2], own[3]});
            std::ranges::copy(scales[i][line], std::back_inserter(words.back()));
          }
          for (const u32 half : {0U, 1U})
            mma(weights->matrix(words, base + step, half),
                partner_matrix(a_tiles[stage], step, half), sums);
        }
      }
      ring.release(stage);
    }
  }
  // `row_at` puts neighbouring columns two places apart.
  out.partner = 2;
  sync_cube();
  const PartialSums partial(config);
  cube_if (plane_pos() < planes) partial.store(sums, slice, group * share);
  partial.write(
      out, [&](const Var<u32>& i) -> Var<usize> { return first_column + row_at(i); }, std::nullopt,
      finish_with(*weights, exact));
}

TensorBuffer<u16> rows_of(const Lines& a) {
  return {a.bytes.as<u16>(), {a.count, a.length}, {a.line_stride, a.element_stride}};
}

TensorBuffer<u8> nibbles_of(const Problem& problem, const QuantizedTensor& weights) {
  return {weights.values(), {problem.c.length, problem.k() / 2}, {problem.k() / 2, 1}};
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (!features.async_copies) return "the device lacks the feature async_copies";
  if (const char* cause = obstacle_to_weights(problem)) return cause;
  const std::optional<QuantizedTensor>& tensor = problem.weights.tensor;
  if (!tensor || tensor->scheme().bits() != 4 || reading_for(problem.weights) != Reading::scheme ||
      problem.k() % weight_step != 0)
    return "it takes a scheme of 4 bits, with scales along its rows and a K in steps of 128";
  if (problem.c.batches != 1 || problem.weights.ends || !is_mappable(rows_of(problem.a)) ||
      !is_mappable(nibbles_of(problem, *tensor)))
    return "it takes one batch without groups, whose operands have tensor maps";
  if (!is_power_within(config.rows, 8, 32) || config.rows < problem.all_rows())
    return "it has 8, 16 or 32 rows, which are all of the output's";
  if (config.planes < 1 || config.planes > 31 || config.split < 1 ||
      config.planes % config.split != 0)
    return "it has up to 31 planes, a multiple of its split";
  const u32 groups = config.planes / config.split;
  if (config.columns > 256 || config.columns % groups != 0 ||
      !is_power_within(config.columns / groups, 16, 64))
    return "it has up to 256 columns, and each plane has 16, 32 or 64";
  if (config.lookahead < 1 || config.lookahead > 4 || steps_in_stage(config) % 2 != 0)
    return "its lookahead is 1 to 4, and that times its split is even";
  if (config.stages < 2 || shared_bytes(config, tensor->scheme()) > features.max_shared_bytes)
    return "it has 2 stages or more, which must fit shared memory";
  return nullptr;
}

/// One cube for each multiprocessor is best, since each reads all of the other operand.
std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  const auto rows =
      static_cast<u32>(std::bit_ceil(std::clamp<std::size_t>(problem.all_rows(), 8, 32)));
  const std::size_t even = divide_up(problem.c.length, std::size_t{32} * features.processors);
  const auto groups = static_cast<u32>(divide_up(even, divide_up(even, std::size_t{8})));
  const u32 split = groups > 4 ? 2 : 4;
  std::vector<MatmulConfig> all;
  // `staged` is faster for one or two rows, and fills the device with fewer columns.
  if (problem.all_rows() <= 2 ||
      (features.compute_capability != 0 &&
       problem.c.length < std::size_t{rows > 8 ? 32U : 64U} * features.processors))
    return all;
  for (const u32 stages : {4U, 3U, 2U})
    all.push_back(
        {MatmulKernel::hopper_few_rows, rows, 32 * groups, groups * split, stages, 1, split});
  return all;
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const QuantizedTensor& tensor =
      problem.weights.tensor.value(); // NOLINT(*-optional-access): no obstacle
  const Grid grid{CubeCount{divide_up(problem.c.length, config.columns)},
                  CubeDim{32 * (config.planes + 1)}};
  const std::size_t resident = std::min<std::size_t>(stream.device().features().max_shared_bytes /
                                                         shared_bytes(config, tensor.scheme()),
                                                     std::max(24 / (config.planes + 1), 1U));
  dispatch<f16, bf16>(problem.a.type, [&]<class F>(F /*zero*/) {
    const TensorBuffer<u16> a = rows_of(problem.a);
    launch<hopper_few_rows<F>>(
        stream, grid,
        tensor_map(TensorBuffer<F>(a.buffer().as<F>(), a.shape(), a.strides()), config.rows,
                   steps_in_stage(config) * weight_step),
        tensor_map(nibbles_of(problem, tensor), config.columns, weight_step), problem.weights,
        problem, problem, problem.k() / weight_step, resident, config);
  });
}

} // namespace

const Method hopper_few_rows_method{obstacle, configs, run};

} // namespace cube::detail
