// A matmul in parts of K: one after the other where K is too long for one accumulator, or at once
// where the output has too few tiles to fill the device. Each part's sums go to a buffer, and are
// added from there in order: integers in 64 bits, and floats with what their rounding loses.

#include "stdlib/matmul/exact.hpp"
#include "stdlib/running_sum.hpp"

namespace cube::detail {
namespace {

/// `totals` has two numbers for each sum: its high part and its rest.
template <class Sum, class Total>
void add_sums(Slice<const Sum> part, Slice<Vector<Total>> totals, Comptime<bool> is_first) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= part.len()) cube_terminate;
  Var<Vector<Total>> both = is_first ? splat<Total>(0, 2) : Var<Vector<Total>>(totals[i]);
  Var<Total> high = both[0];
  both[1] = add_part<Total>(high, part[i] + both[1]);
  both[0] = high;
  totals[i] = both;
}

AnySum as_sum(const Var<f32>& total, const Output& /*out*/) { return total; }
AnySum as_sum(const Var<f64>& total, const Output& /*out*/) { return total; }

AnySum as_sum(const Var<i64>& total, const Output& out) {
  if (!out.epilogue && out.type == DType::f64) return cast<f64>(total);
  if (!out.epilogue && !is_integer(out.type)) return cast<f32>(total);
  cube_assert(cast<i32>(total) == total,
              "a sum of matmul does not fit i32; use an output of f32 or f64, with no epilogue");
  return cast<i32>(total);
}

template <class Total>
void write_totals(Slice<const Vector<Total>> totals, Output out) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= totals.len()) cube_terminate;
  out.write({as_sum(reduce_sum(totals[i]), out)}, out.position(i / out.columns, i % out.columns));
}

/// `parts` has `count` matrices for each batch of the output. A unit has a vector of each.
template <class Sum, class Total, class F>
void write_split(Slice<const Vector<Sum>> parts, Var<u32> count, Extent matrix, Extent across,
                 Output out, std::optional<ExactSums<F>> exact) {
  const u32 width = parts.width();
  const Var<usize> size = out.batches * matrix.value();
  const Var<usize> i = min(absolute_pos(), size - 1);
  const auto position = [&](const Var<usize>& vector, u32 lane) -> MatmulPosition {
    const Var<usize> place = vector % matrix;
    return {vector / matrix, place / across, place % across * width + lane};
  };
  const Var<usize> first = i / matrix * count * matrix.value() + i % matrix;
  Var<Vector<Total>> high = splat<Total>(0, width);
  Var<Vector<Total>> rest = high;
  cube_for (part, range(count).unroll(4))
    rest += add_part(
        high, Var<Vector<Total>>(cast<Total>(parts.unchecked()[first + part * matrix.value()])));
  Run sums;
  for (u32 lane = 0; lane < width; ++lane) {
    Var<Total> sum = high[lane] + rest[lane];
    if constexpr (std::is_same_v<Total, f32>) {
      if (exact)
        sum = exact->repaired(sum, i, [&](const Var<usize>& own) { return position(own, lane); });
    }
    sums.push_back(as_sum(sum, out));
  }
  cube_if (absolute_pos() < size) out.write(sums, position(i, 0));
}

/// Row-major matrices like `c`'s.
template <class Sum>
Lines matrices_in(const Buffer<Sum>& sums, const Lines& c, std::size_t batches) {
  return {sums.template as<u8>(), dtype_of<Sum>, batches, c.count, c.length,
          c.count * c.length,     c.length,      1};
}

template <class Sum, class Total>
void split_as(const Stream& stream, const Problem& problem, std::size_t parts,
              const std::function<void(const Problem&)>& run_parts) {
  const Lines& c = problem.c;
  const std::size_t count = problem.all_rows() * c.length;
  const Buffer<Sum> sums = stream.empty<Sum>(parts * count);
  run_parts({problem.a, problem.b, matrices_in(sums, c, c.batches * parts), problem.weights,
             nullptr, 0, std::nullopt, parts});
  // A small output needs all its units, and the slow way to a sum is compiled for each lane.
  constexpr std::size_t many = 65536;
  const std::size_t width =
      count < many ? 1 : std::gcd<std::size_t>(c.length, problem.weights.view ? 2 : 4);
  const std::size_t vectors = count / width;
  const auto add_up = [&]<class F>(F /*zero*/) {
    launch<write_split<Sum, Total, F>>(
        stream, grid_for(stream, vectors), sums.vectorized(width), parts,
        ExtentArgument(c.count * c.length / width, vectors, 1),
        ExtentArgument(c.length / width, vectors, 1), problem, exact_sums_of(problem));
  };
  if constexpr (std::is_same_v<Total, f32>) {
    if (problem.weights.view && problem.a.type == DType::f16) return add_up(f16());
  }
  add_up(bf16());
}

Lines part_of(Lines lines, std::size_t first) {
  lines.bytes =
      lines.bytes.slice(first * lines.element_stride * size_of(lines.type), lines.bytes.size());
  lines.length = std::min(part_k, lines.length - first);
  return lines;
}

template <class Sum, class Total>
void run_as(const Stream& stream, const Problem& problem,
            const std::function<void(const Problem&)>& run_part) {
  const Lines& c = problem.c;
  const Buffer<Sum> sums = stream.empty<Sum>(problem.all_rows() * c.length);
  const auto totals = stream.empty<Total>(2 * sums.size()).vectorized(2);
  const Lines into = matrices_in(sums, c, c.batches);
  const Grid grid = grid_for(stream, sums.size());
  for (std::size_t first = 0; first < problem.k(); first += part_k) {
    run_part(
        {part_of(problem.a, first), part_of(problem.b, first), into, problem.weights, nullptr, 0});
    launch<add_sums<Sum, Total>>(stream, grid, sums, totals, first == 0);
  }
  launch<write_totals<Total>>(stream, grid, totals, problem);
}

} // namespace

void run_in_parts(const Stream& stream, const Problem& problem,
                  const std::function<void(const Problem&)>& run_part) {
  if (problem.a.type == DType::i8) return run_as<i32, i64>(stream, problem, run_part);
  run_as<f32, f32>(stream, problem, run_part);
}

void run_split(const Stream& stream, const Problem& problem, std::size_t parts,
               const std::function<void(const Problem&)>& run_parts) {
  if (problem.a.type == DType::i8) return split_as<i32, i64>(stream, problem, parts, run_parts);
  if (problem.a.type == DType::f64) return split_as<f64, f64>(stream, problem, parts, run_parts);
  split_as<f32, f32>(stream, problem, parts, run_parts);
}

} // namespace cube::detail
