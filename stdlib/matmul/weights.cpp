#include "stdlib/matmul/weights.hpp"
#include "dsl/tf32.hpp"
#include "stdlib/tile/narrowing.hpp"

namespace cube {
namespace {

/// Its argument is an `AnyView`.
struct WholeView {
  View<const Vector<f32>, Coordinates> view;
};

} // namespace

template <>
struct Parameter<WholeView> {
  static void bind(Binder& binder, const detail::AnyView& view) { view.bind(binder, 8); }
  static WholeView declare(const detail::AnyView& view) { return {view.declare(8)}; }
};

} // namespace cube

namespace cube::detail {
namespace {

/// A unit gathers eight numbers, in pairs if `a` has those.
void arrange(MatmulOperand<u16> a, Slice<Vector<u16>> out, Extent rows, Var<usize> all_rows,
             Extent vectors_in_row, Comptime<u32> fragment_rows) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= out.len()) cube_terminate;
  std::vector<Var<Vector<u16>>> lanes;
  for (u32 lane = 0; lane < 8; lane += a.width) {
    Var<usize> row = i / vectors_in_row;
    Var<usize> held = i % vectors_in_row * 8 + lane;
    if (fragment_rows != 0U) {
      const u32 across = fragment_rows / 8;
      const Var<usize> atom = i / 32 * 2 + lane / 4;
      row = atom % across * 8 + i % 32 / 4;
      held = atom / across * 16 + lane / 2 % 2 * 8 + i % 4 * 2 + lane % 2;
    }
    const Var<usize> k =
        held / weight_step * weight_step + place_in_step(cast<u32>(held % weight_step));
    // Past the last row, the last batch's rows are out of bounds and read as zero.
    const Var<usize> batch = min(row, all_rows - 1) / rows;
    const Var<usize> line = row - batch * rows.value();
    lanes.push_back(
        (a.runs_along ? a.read(batch, line, k / a.width) : a.read(batch, k, line)).as<u16>());
  }
  out[i] = concat(lanes);
}

/// A unit has so many, whose loads overlap.
constexpr u32 decoded_vectors = 4;

template <class F>
void decode_rows(WholeView weights, Slice<Vector<F>> out, Extent vectors_in_row,
                 Comptime<Narrowing> narrowing) {
  std::vector<Var<Vector<F>>> held;
  const auto index = [](u32 i) -> Var<usize> {
    return (cube_pos() * decoded_vectors + i) * cube_dim() + unit_pos();
  };
  for (u32 i = 0; i < decoded_vectors; ++i) {
    const Var<usize> own = min(index(i), out.len() - 1);
    held.push_back(cast<F>(narrowing->prepared(
        weights.view.read_unchecked({own / vectors_in_row, own % vectors_in_row}))));
  }
  for (u32 i = 0; i < decoded_vectors; ++i)
    cube_if (index(i) < out.len()) out[index(i)] = held[i];
}

/// Each unit writes a vector of four.
void round_lines(MatmulOperand<u32> in, Slice<Vector<u32>> out, Extent vectors_in_line,
                 Extent lines) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= out.len()) cube_terminate;
  const Var<usize> line = i / vectors_in_line;
  std::vector<Var<u32>> lanes;
  for (u32 lane = 0; lane < 4; lane += in.width) {
    const Var<Vector<u32>> words =
        in.read(line / lines, line % lines, (i % vectors_in_line * 4 + lane) / in.width).as<u32>();
    for (u32 j = 0; j < in.width; ++j) lanes.push_back(rounded_to_tf32(words[j]));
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
  launch<arrange>(stream, grid_for(stream, vectors),
                  OperandArgument(problem.a, nullptr, problem.a.runs_along() ? 2 : 1),
                  result.vectorized(8), ExtentArgument(problem.a.count, rows, 1),
                  problem.all_rows(), ExtentArgument(padded_k / 8, vectors, 1), fragment_rows);
  return result;
}

Lines in_tf32(const Stream& stream, Lines lines) {
  const std::size_t distinct = lines.stored_shape()[0];
  const auto dense = [&](const Buffer<u8>& bytes, std::size_t stride) {
    return Lines{bytes,         lines.type,
                 lines.batches, lines.count,
                 lines.length,  distinct == 1 ? 0 : lines.count * stride,
                 stride,        1};
  };
  if (!lines.runs_along())
    lines =
        dense(into_contiguous(stream, lines.stored<u32>().permuted({0, 2, 1})).buffer().as<u8>(),
              lines.length);
  const std::size_t each = divide_up(lines.length, 4);
  const std::size_t vectors = distinct * lines.count * each;
  const Buffer<u8> bytes = stream.empty<u8>(16 * vectors);
  launch<round_lines>(stream, grid_for(stream, vectors), OperandArgument(lines, nullptr, 4),
                      bytes.as<u32>().vectorized(4), ExtentArgument(each, vectors, 1),
                      ExtentArgument(lines.count, distinct * lines.count, 1));
  return dense(bytes, 4 * each);
}

Lines decoded(const Stream& stream, const Problem& problem) {
  const Lines& b = problem.b;
  const std::size_t vectors = b.count * b.length / 8;
  const Buffer<u8> bytes = stream.empty<u8>(16 * vectors);
  dispatch<f16, bf16>(problem.a.type, [&]<class F>(F /*zero*/) {
    launch<decode_rows<F>>(stream, grid_for(stream, divide_up(vectors, decoded_vectors)),
                           *problem.weights.view, bytes.as<F>().vectorized(8),
                           ExtentArgument(b.length / 8, vectors, 1),
                           Narrowing::of(problem.weights, problem.a.type));
  });
  return {bytes, problem.a.type, b.batches, b.count, b.length, 0, b.length, 1};
}

} // namespace cube::detail
