// Checks a matmul's arguments, and cuts it into problems.

#include "stdlib/matmul/problem.hpp"

namespace cube::detail {
namespace {

std::vector<Region> regions_of(const AnyOperand& b) {
  if (b.blocks) return {b.blocks->bytes};
  if (!b.tensor) return b.view ? b.view->regions() : std::vector{region_of(b.matrix)};
  const auto& [values, scales, global, zero_points] = b.tensor->buffers();
  return {values, scales, global, zero_points};
}

void check_overlap(const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c,
                   const AnyEpilogue* epilogue) {
  const Region output = region_of(c);
  check_apart(output, std::array{region_of(a)}, b);
  if (overlaps_itself(output))
    throw Error("matmul cannot write to a tensor that is broadcast, or whose elements overlap");
  check_epilogue_overlap(output, epilogue, "matmul");
}

void check(const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c, bool takes_two) {
  check_types(a.type, c.type);
  Shape wanted = output_shape(a.shape, b).first;
  if (takes_two && wanted.back() % 2 != 0)
    throw Error("an epilogue of two sums needs an even N, not " + std::to_string(wanted.back()));
  if (takes_two) wanted.back() /= 2;
  const auto fits = [](std::size_t ours, std::size_t theirs) {
    return ours == theirs || ours == 1;
  };
  if (c.shape.size() < wanted.size() || (b.ends && c.shape.size() != 2) ||
      !std::equal(wanted.end() - 2, wanted.end(), c.shape.end() - 2) ||
      !std::equal(wanted.rbegin(), wanted.rend(), c.shape.rbegin(), fits)) {
    throw Error("the matmul of " + to_string(a.shape) + " and " + to_string(b.matrix.shape) +
                (takes_two ? ", by an epilogue of two sums," : "") + " is " + to_string(wanted) +
                ", not " + to_string(c.shape));
  }
}

/// A leading axis, with its stride in `a`, `b` and `c`. A view's counts matrices.
struct BatchAxis {
  std::size_t extent;
  std::array<std::size_t, 3> strides;
};

/// As few as reach the same matrices, innermost first; at least one.
std::vector<BatchAxis> batch_axes(const AnyMatrix& a, const AnyMatrix& b, const AnyMatrix& c) {
  std::vector<BatchAxis> axes;
  for (std::size_t back = 3; back <= c.shape.size(); ++back) {
    const auto stride = [&](const AnyMatrix& matrix) -> std::size_t {
      const std::size_t rank = matrix.strides.size();
      return back > rank || matrix.shape[rank - back] == 1 ? 0 : matrix.strides[rank - back];
    };
    const BatchAxis axis{c.shape[c.shape.size() - back], {stride(a), stride(b), stride(c)}};
    const auto continues = [&](std::size_t outer, std::size_t inner) {
      return outer == inner * axes.back().extent;
    };
    if (axis.extent == 1) continue;
    if (!axes.empty() && std::ranges::equal(axis.strides, axes.back().strides, continues)) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, {}});
  return axes;
}

Lines lines_of(const AnyMatrix& matrix, bool are_columns, std::size_t batches,
               std::size_t batch_stride, std::size_t skipped) {
  const std::size_t line = matrix.shape.size() - (are_columns ? 1 : 2);
  const std::size_t element = matrix.shape.size() - (are_columns ? 2 : 1);
  const auto stride = [&](std::size_t axis) {
    return matrix.strides.empty() ? 0 : matrix.strides[axis];
  };
  const std::size_t start = std::min(skipped * size_of(matrix.type), matrix.bytes.size());
  return {matrix.bytes.slice(start, matrix.bytes.size()),
          matrix.type,
          batches,
          matrix.shape[line],
          matrix.shape[element],
          batch_stride,
          stride(line),
          stride(element)};
}

/// Row-major strides for a view's leading axes, in matrices.
AnyMatrix numbered(AnyMatrix view) {
  view.strides =
      Strided({view.shape.begin(), view.shape.end() - 2}, std::nullopt, SIZE_MAX).strides;
  view.strides.insert(view.strides.end(), {0, 0});
  return view;
}

} // namespace

Region region_of(const AnyMatrix& matrix) {
  return {matrix.bytes, size_of(matrix.type), matrix.shape, matrix.strides};
}

void check_apart(const Region& output, std::span<const Region> left, const AnyOperand& b) {
  constexpr const char* need = "an output that does not overlap an operand";
  for (const Region& part : left) refuse_overlap(output, part, "matmul", need);
  for (const Region& part : regions_of(b)) refuse_overlap(output, part, "matmul", need);
  if (b.ends) refuse_overlap(output, *b.ends, "matmul", need);
}

void check_epilogue_overlap(const Region& output, const AnyEpilogue* epilogue, const char* call) {
  if (epilogue == nullptr) return;
  Binder binder;
  epilogue->bind(binder);
  for (const Region& argument : detail::regions_of(binder)) {
    if (encloses(argument, output)) continue;
    refuse_overlap(output, argument, call,
                   "an epilogue whose buffers hold all of the output or none of it");
  }
}

void check_types(DType operands, DType output) {
  const auto nothing = [](auto /*zero*/) {};
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(operands, nothing);
  dispatch<f16, bf16, f32, f64, i8, u8, i32, e4m3, e5m2>(output, nothing);
}

void for_each_problem(const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c,
                      const AnyEpilogue* epilogue,
                      const std::function<bool(const Problem&)>& visit) {
  const bool takes_two = epilogue != nullptr && epilogue->takes_two();
  check(a, b, c, takes_two);
  if (volume(c.shape) == 0) return;
  check_overlap(a, b, c, epilogue);
  const auto sums_of = [&](std::size_t batches, std::size_t stride, std::size_t skipped) {
    Lines sums = lines_of(c, false, batches, stride, skipped);
    if (takes_two) sums.length *= 2;
    return sums;
  };
  if (b.ends) {
    const std::size_t groups = b.ends->size();
    AnyOperand stacked = b;
    if (b.view) stacked.view = b.view->stacked();
    if (groups != 0) {
      visit({lines_of(a, false, groups, 0, 0),
             lines_of(b.matrix, true, groups, b.view || groups == 1 ? 0 : b.matrix.strides[0], 0),
             sums_of(groups, 0, 0), stacked, epilogue, 0});
    }
    return;
  }
  const bool has_views = b.view && b.matrix.shape.size() > 2;
  std::vector<BatchAxis> axes = batch_axes(a, has_views ? numbered(b.matrix) : b.matrix, c);
  // A kernel takes one matrix of a view.
  if (has_views && axes.front().strides[1] != 0) axes.insert(axes.begin(), {1, {}});
  const auto& [batches, strides] = axes.front();
  for (std::size_t first = 0; first < volume({c.shape.begin(), c.shape.end() - 2});
       first += batches) {
    std::array<std::size_t, 3> skipped{};
    std::size_t rest = first;
    for (const BatchAxis& axis : axes) {
      for (std::size_t i = 0; i < skipped.size(); ++i)
        skipped.at(i) += rest % axis.extent * axis.strides.at(i);
      rest /= axis.extent;
    }
    std::optional<AnyOperand> one;
    if (has_views) {
      one = {.matrix = b.matrix,
             .view = b.view->matrix(skipped[1]),
             .is_transposed = b.is_transposed,
             .stored = b.stored};
    }
    if (!visit({lines_of(a, false, batches, strides[0], skipped[0]),
                lines_of(b.matrix, true, batches, strides[1], skipped[1]),
                sums_of(batches, strides[2], skipped[2]), one ? *one : b, epilogue, first}))
      return;
  }
}

std::pair<Shape, std::size_t> output_shape(const Shape& a, const AnyOperand& operand) {
  const Shape& b = operand.matrix.shape;
  const auto refuse = [&](const std::string& cause) {
    throw Error("matmul cannot multiply " + to_string(a) + " by " + to_string(b) + ": " + cause);
  };
  if (a.size() < 2 || b.size() < 2) refuse("each needs two axes or more");
  if (a.back() != b[b.size() - 2])
    refuse("the columns of the first must be the rows of the second; is one transposed?");
  if (operand.ends) {
    if (a.size() != 2 || b.size() != 3)
      refuse("with groups, the first has two axes and the second three");
    if (operand.ends->size() != b[0]) {
      refuse("its groups need one end for each matrix of the second, and no leading 0, but have " +
             std::to_string(operand.ends->size()));
    }
    if (a[1] > most_k_at_once) refuse("with groups, K is at most 65536");
    return {{a[0], b[2]}, volume({a[0], b[2]})};
  }
  Shape shape = a.size() > b.size() ? a : b;
  for (std::size_t back = 3; back <= std::min(a.size(), b.size()); ++back) {
    const std::size_t left = a[a.size() - back];
    const std::size_t right = b[b.size() - back];
    if (left != right && left != 1 && right != 1) refuse("their leading axes must be equal or 1");
    shape[shape.size() - back] = left == 1 ? right : left;
  }
  shape[shape.size() - 2] = a[a.size() - 2];
  shape.back() = b.back();
  return {shape, volume(shape)};
}

} // namespace cube::detail
