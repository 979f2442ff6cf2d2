#include "stdlib/matmul/weights.hpp"

namespace cube::detail {
namespace {

/// A unit gathers eight numbers.
void arrange(MatmulOperand<u16> a, Slice<Vector<u16>> out, Extent rows, Var<usize> all_rows,
             Extent vectors_in_row, Comptime<Reading> reading, Comptime<u32> fragment_rows) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= out.len()) cube_terminate;
  std::vector<Var<u16>> lanes(8);
  for (u32 lane = 0; lane < lanes.size(); ++lane) {
    Var<usize> row = i / vectors_in_row;
    Var<usize> held = i % vectors_in_row * 8 + lane;
    if (fragment_rows != 0U) {
      const u32 across = fragment_rows / 8;
      const Var<usize> atom = i / 32 * 2 + lane / 4;
      row = atom % across * 8 + i % 32 / 4;
      held = atom / across * 16 + lane / 2 % 2 * 8 + i % 4 * 2 + lane % 2;
    }
    const Var<usize> k =
        held / weight_step * weight_step + place_in_step(cast<u32>(held % weight_step), reading);
    // Past the last row, the last batch's rows are out of bounds and read as zero.
    const Var<usize> batch = min(row, all_rows - 1) / rows;
    const Var<usize> line = row - batch * rows.value();
    lanes[lane] = (a.runs_along ? a.read(batch, line, k) : a.read(batch, k, line)).as<u16>()[0];
  }
  out[i] = concat(lanes);
}

} // namespace

const char* obstacle_to_weights(const Problem& problem) {
  if (!problem.weights.is_transposed)
    return "it takes quantized weights or a view that are transposed";
  if (size_of(problem.a.type) != 2) return "it takes a left operand of f16 or bf16";
  if (problem.all_rows() > INT32_MAX) return "it has fewer than 2^31 rows";
  return obstacle_to_reading(problem.weights);
}

Buffer<u16> arranged(const Stream& stream, const Problem& problem, u32 fragment_rows) {
  const std::size_t padded_k = divide_up(problem.k(), weight_step) * weight_step;
  const std::size_t rows = fragment_rows != 0 ? fragment_rows : problem.all_rows();
  const Buffer<u16> result = stream.empty<u16>(rows * padded_k);
  const std::size_t vectors = result.size() / 8;
  launch<arrange>(stream, grid_for(stream, vectors), OperandArgument(problem.a, nullptr, 1),
                  result.vectorized(8), ExtentArgument(problem.a.count, rows, 1),
                  problem.all_rows(), ExtentArgument(padded_k / 8, vectors, 1),
                  reading_for(problem.weights), fragment_rows);
  return result;
}

} // namespace cube::detail
