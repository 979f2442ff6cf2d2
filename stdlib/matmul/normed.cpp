// A matmul whose left operand is a norm. The kernel for few rows computes that itself, and any
// other takes it from a launch of its own.

#include "stdlib/matmul/problem.hpp"
#include "stdlib/quant/weight_state.hpp"
#include "stdlib/reduce/norm.hpp"

namespace cube::detail {
namespace {

/// The kernel's cubes read the norm's arguments while others write the output.
bool can_fuse(const AnyNormed& a, const AnyMatrix& left, const AnyOperand& b, const AnyMatrix& c) {
  const auto meets_output = [&](const std::optional<AnyNumbers>& numbers) {
    return numbers && overlap(region_of(c), numbers->bytes);
  };
  return a.rows.shape.size() == 2 && c.shape.size() == 2 && a.rows.strides == left.strides &&
         !(b.whole && state_of(*b.whole).order) && !meets_output(a.rows.numbers) &&
         !meets_output(a.weight) && !meets_output(a.bias);
}

} // namespace

void matmul(const Stream& stream, const AnyNormed& a, const AnyOperand& b, const AnyMatrix& c,
            const AnyEpilogue* epilogue, const MatmulOptions& options) {
  const Shape& shape = a.rows.shape;
  output_shape(shape, b);
  check_norm(a.rows, a.weight, a.bias, a.epsilon);
  AnyNumbers rows(stream.empty<u8>(volume(shape) * size_of(a.type)));
  rows.type = a.type;
  const AnyMatrix left{rows.bytes, a.type, shape, Strided(shape, std::nullopt, SIZE_MAX).strides};
  bool is_done = false;
  if (!options.tune && can_fuse(a, left, b, c)) {
    const AnyOperand right = b.whole ? unwrapped(stream, left, b, *b.whole, false).second : b;
    for_each_problem(left, right, c, epilogue, [&](const Problem& problem) {
      const MatmulConfig config = first_config(problem, stream.device().features(), options);
      is_done = run_with_norm(stream, problem, config, a);
      return false;
    });
  }
  if (is_done) return;
  normalize(stream, Normalization::rms, a.rows, rows, a.weight, a.bias, a.epsilon);
  matmul(stream, left, b, c, epilogue, options);
}

} // namespace cube::detail
