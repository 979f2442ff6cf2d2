// Checks a product, cuts it into batches with one stride, and chooses the kernel.

#include "stdlib/matmul/problem.hpp"

namespace cube::detail {
namespace {

const Method& method_of(MatmulKernel kernel) {
  const std::array all{&plain_method,    &tiled_method,          &hopper_method,
                       &few_rows_method, &hopper_weights_method, &hopper_few_rows_method,
                       &blocked_method};
  if (static_cast<std::size_t>(kernel) >= all.size())
    throw Error("this number is not a MatmulKernel");
  return *all.at(static_cast<std::size_t>(kernel));
}

void check(const AnyMatrix& a, const AnyFactor& b, const AnyMatrix& c) {
  const auto check_type = [](auto /*zero*/) {};
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(a.type, check_type);
  dispatch<f16, bf16, f32, f64, i8, u8, i32, e4m3, e5m2>(c.type, check_type);
  if (b.view && b.matrix.shape.size() != 2)
    throw Error("matmul takes quantized weights and views of two axes, not " +
                to_string(b.matrix.shape));
  const Shape wanted = product_shape(a.shape, b.matrix.shape).first;
  const auto fits = [](std::size_t ours, std::size_t theirs) {
    return ours == theirs || ours == 1;
  };
  if (c.shape.size() < wanted.size() ||
      !std::equal(wanted.end() - 2, wanted.end(), c.shape.end() - 2) ||
      !std::equal(wanted.rbegin(), wanted.rend(), c.shape.rbegin(), fits)) {
    throw Error("the product of " + to_string(a.shape) + " and " + to_string(b.matrix.shape) +
                " is " + to_string(wanted) + ", not " + to_string(c.shape));
  }
  if (c.bytes.overlaps(a.bytes) || c.bytes.overlaps(b.matrix.bytes))
    throw Error("matmul needs a product that does not overlap a factor; slice their buffers apart");
  for (std::size_t axis = 0; axis < c.shape.size(); ++axis) {
    if (c.shape[axis] > 1 && c.strides[axis] == 0 && volume(c.shape) != 0)
      throw Error("matmul cannot write to a tensor that is broadcast");
  }
}

/// A leading axis, with its stride in `a`, `b` and `c`.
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

/// None if the product is empty.
std::vector<Problem> problems_of(const AnyMatrix& a, const AnyFactor& b, const AnyMatrix& c,
                                 const AnyEpilogue* epilogue) {
  check(a, b, c);
  if (volume(c.shape) == 0) return {};
  const std::vector<BatchAxis> axes = batch_axes(a, b.matrix, c);
  const auto& [batches, strides] = axes.front();
  std::vector<Problem> problems;
  for (std::size_t first = 0; first < volume({c.shape.begin(), c.shape.end() - 2});
       first += batches) {
    std::array<std::size_t, 3> skipped{};
    std::size_t rest = first;
    for (const BatchAxis& axis : axes) {
      for (std::size_t i = 0; i < skipped.size(); ++i)
        skipped.at(i) += rest % axis.extent * axis.strides.at(i);
      rest /= axis.extent;
    }
    problems.push_back({lines_of(a, false, batches, strides[0], skipped[0]),
                        lines_of(b.matrix, true, batches, strides[1], skipped[1]),
                        lines_of(c, false, batches, strides[2], skipped[2]), b, epilogue, first});
  }
  return problems;
}

bool has_tensor_cores(DType type, const Features& features, const MatmulOptions& options) {
  if (type == DType::f32) return features.mma_tf32 && options.tf32;
  if (type == DType::bf16) return features.mma_bf16;
  return type == DType::i8 ? features.mma_i8 : type != DType::f64 && features.mma_f16;
}

/// The first `most`.
std::vector<MatmulConfig> configs_for(const Problem& problem, const Features& features,
                                      const MatmulOptions& options, std::size_t most = SIZE_MAX) {
  std::vector<MatmulConfig> configs;
  const auto add = [&](const Method& method) {
    if (configs.size() == most) return;
    for (const MatmulConfig& config : method.configs(problem, features))
      if (configs.size() < most && method.obstacle(problem, config, features) == nullptr)
        configs.push_back(config);
  };
  if (has_tensor_cores(problem.a.type, features, options)) {
    for (const Method* method : {&hopper_few_rows_method, &few_rows_method, &hopper_weights_method})
      if (problem.weights.view) add(*method);
    add(hopper_method);
    if (configs.empty()) add(tiled_method);
  }
  if (configs.empty()) add(blocked_method);
  if (configs.empty()) add(plain_method);
  return configs;
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Method& method = method_of(config.kernel);
  if (const char* obstacle = method.obstacle(problem, config, stream.device().features()))
    throw Error(std::string("this MatmulConfig cannot compute the product: ") + obstacle +
                "; see matmul_configs");
  method.run(stream, problem, config);
}

/// What a kernel's speed depends on, beside the shape.
std::string tuning_name(const Problem& problem) {
  std::string name = "matmul";
  for (const Lines* lines : {&problem.a, &problem.b, &problem.c})
    name += ' ' + std::string(name_of(lines->type)) + (lines->runs_along() ? "" : "'");
  const AnyFactor& weights = problem.weights;
  if (weights.tensor) return name + ", " + weights.tensor->scheme().name();
  if (weights.blocks)
    return name + ", blocks of " + std::to_string(weights.blocks->format.bytes) + " bytes";
  return weights.view ? name + ", a view" : name;
}

} // namespace

std::pair<Shape, std::size_t> product_shape(const Shape& a, const Shape& b) {
  const auto refuse = [&](const char* cause) {
    throw Error("matmul cannot multiply " + to_string(a) + " by " + to_string(b) + ": " + cause);
  };
  if (a.size() < 2 || b.size() < 2) refuse("each needs two axes or more");
  if (a.back() != b[b.size() - 2])
    refuse("the columns of the first must be the rows of the second; is one transposed?");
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

std::vector<MatmulConfig> matmul_configs(const Device& device, const AnyMatrix& a,
                                         const AnyFactor& b, const AnyMatrix& c,
                                         const MatmulOptions& options) {
  const std::vector<Problem> problems = problems_of(a, b, c, nullptr);
  if (problems.empty()) return {MatmulConfig{}};
  return configs_for(problems.front(), device.features(), options);
}

void matmul(const Stream& stream, const AnyMatrix& a, const AnyFactor& b, const AnyMatrix& c,
            const AnyEpilogue* epilogue, const MatmulOptions& options) {
  for (const Problem& problem : problems_of(a, b, c, epilogue)) {
    const auto configs = options.config ? std::vector{*options.config}
                                        : configs_for(problem, stream.device().features(), options,
                                                      options.tune ? SIZE_MAX : 1);
    if (options.tune) {
      autotune(stream, tuning_name(problem),
               {problem.c.batches, problem.c.count, problem.c.length, problem.depth()}, configs,
               [&](const MatmulConfig& config) { run(stream, problem, config); });
    } else {
      run(stream, problem, configs.at(0));
    }
  }
}

} // namespace cube::detail
