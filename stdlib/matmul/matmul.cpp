// Chooses the kernel of a matmul.

#include "stdlib/matmul/problem.hpp"

namespace cube::detail {
namespace {

const Method& method_of(MatmulKernel kernel) {
  const std::array all{&plain_method,    &tiled_method,          &hopper_method,
                       &few_rows_method, &hopper_weights_method, &hopper_few_rows_method,
                       &blocked_method,  &streamed_method,       &staged_method};
  if (static_cast<std::size_t>(kernel) >= all.size())
    throw Error("this number is not a MatmulKernel");
  return *all.at(static_cast<std::size_t>(kernel));
}

bool has_tensor_cores(DType type, const Features& features, const MatmulOptions& options) {
  if (type == DType::f64) return features.mma_f64;
  if (type == DType::f32) return features.mma_tf32 && options.tf32;
  if (type == DType::bf16) return features.mma_bf16;
  return type == DType::i8 ? features.mma_i8 : features.mma_f16;
}

bool uses_tensor_cores(MatmulKernel kernel) {
  return kernel != MatmulKernel::plain && kernel != MatmulKernel::blocked &&
         kernel != MatmulKernel::streamed;
}

/// Why no kernel for tensor cores may compute the problem; null if one may.
const char* obstacle_to_tensor_cores(const Problem& problem) {
  if (problem.a.type == DType::f64)
    return problem.k() > most_k_at_once ? "tensor cores take f64 with a K of up to 65536" : nullptr;
  if (problem.has_wide_sums()) return "an output of f64 needs sums that tensor cores do not have";
  if (problem.weights.view && problem.k() > most_k_at_once)
    return "tensor cores take quantized weights and views with a K of up to 65536";
  return nullptr;
}

/// The first `most`.
std::vector<MatmulConfig> configs_for(const Problem& problem, const Features& features,
                                      const MatmulOptions& options, std::size_t most = SIZE_MAX) {
  std::vector<MatmulConfig> configs;
  const auto add_possible = [&](const std::vector<MatmulConfig>& all) {
    for (const MatmulConfig& config : all) {
      if (configs.size() < most &&
          method_of(config.kernel).obstacle(problem, config, features) == nullptr)
        configs.push_back(config);
    }
  };
  const auto add = [&](const Method& method) {
    if (configs.size() < most) add_possible(method.configs(problem, features));
  };
  const auto add_fastest = [&](std::initializer_list<const Method*> methods) {
    if (configs.size() == most) return;
    std::vector<MatmulConfig> all;
    for (const Method* method : methods) {
      const std::vector<MatmulConfig> own = method->configs(problem, features);
      all.insert(all.end(), own.begin(), own.end());
    }
    if (!all.empty()) add_possible(fastest_first(std::move(all), problem, features));
  };
  if (problem.step_scales) {
    add_fastest({&hopper_method});
    return configs;
  }
  if (has_tensor_cores(problem.a.type, features, options) &&
      obstacle_to_tensor_cores(problem) == nullptr) {
    if (problem.weights.view) add(hopper_few_rows_method);
    add(staged_method);
    if (problem.weights.view) add(few_rows_method);
    add_fastest({&hopper_method, &hopper_weights_method});
    if (configs.empty()) add_fastest({&tiled_method});
  }
  if (configs.empty()) {
    add(streamed_method);
    add(blocked_method);
  }
  if (configs.empty()) add_fastest({&plain_method});
  return configs;
}

void check(const Problem& problem, const MatmulConfig& config, const Features& features) {
  const char* obstacle = method_of(config.kernel).obstacle(problem, config, features);
  if (obstacle == nullptr && uses_tensor_cores(config.kernel))
    obstacle = obstacle_to_tensor_cores(problem);
  if (obstacle == nullptr && config.kernel != MatmulKernel::staged)
    obstacle = obstacle_to_parts(problem, config, features);
  if (obstacle != nullptr)
    throw Error("the MatmulConfig " + to_string(config) +
                " cannot compute this matmul. The rule is: " + obstacle + "; see matmul_configs");
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Method& method = method_of(config.kernel);
  if (config.parts > 1 && config.kernel != MatmulKernel::staged) {
    MatmulConfig each = config;
    each.parts = 1;
    return run_split(stream, problem, config.parts,
                     [&](const Problem& split) { method.run(stream, split, each); });
  }
  const bool on_tensor_cores = uses_tensor_cores(config.kernel);
  if (problem.k() <= most_k_at_once || (!on_tensor_cores && problem.a.type != DType::i8))
    return method.run(stream, problem, config);
  run_in_parts(stream, problem, [&](const Problem& part) { run(stream, part, config); });
}

/// What a kernel's speed depends on, beside the shape.
std::string tuning_name(const Problem& problem) {
  std::string name = "matmul";
  for (const Lines* lines : {&problem.a, &problem.b, &problem.c})
    name += ' ' + std::string(name_of(lines->type)) + (lines->runs_along() ? "" : "'");
  const AnyOperand& weights = problem.weights;
  if (weights.ends) name += ", grouped";
  if (problem.a.patches != nullptr) name += ", patches";
  if (problem.step_scales) name += ", scaled";
  if (problem.takes_two()) name += ", two sums";
  if (weights.tensor) return name + ", " + weights.tensor->scheme().name();
  if (weights.blocks)
    return name + ", blocks of " + std::to_string(weights.blocks->format.bytes) + " bytes";
  return weights.view ? name + ", a view" : name;
}

} // namespace

MatmulConfig first_config(const Problem& problem, const Features& features,
                          const MatmulOptions& options) {
  if (!options.config) return configs_for(problem, features, options, 1).at(0);
  check(problem, *options.config, features);
  return *options.config;
}

bool solve(const Stream& stream, const Problem& problem, const MatmulOptions& options) {
  const Features& features = stream.device().features();
  if (options.config) check(problem, *options.config, features);
  const auto configs = options.config
                           ? std::vector{*options.config}
                           : configs_for(problem, features, options, options.tune ? SIZE_MAX : 1);
  if (configs.empty() && problem.step_scales) return false;
  if (options.tune) {
    autotune(stream, tuning_name(problem),
             {problem.c.batches, problem.c.count, problem.c.length, problem.k()}, configs,
             [&](const MatmulConfig& config) { run(stream, problem, config); });
  } else {
    run(stream, problem, configs.at(0));
  }
  return true;
}

std::vector<MatmulConfig> matmul_configs(const Device& device, const AnyMatrix& a,
                                         const AnyOperand& b, const AnyMatrix& c,
                                         const MatmulOptions& options) {
  if (b.whole) {
    const auto [left, right] = unwrapped(device, a, b, *b.whole, false);
    return matmul_configs(device, left, right, c, options);
  }
  std::vector<MatmulConfig> configs{MatmulConfig{}};
  for_each_problem(a, b, c, nullptr, [&](const Problem& first) {
    configs = configs_for(first, device.features(), options);
    return false;
  });
  return configs;
}

void matmul(const Stream& stream, const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c,
            const AnyEpilogue* epilogue, const MatmulOptions& options) {
  if (b.whole) {
    const auto [left, right] = unwrapped(stream, a, b, *b.whole, true);
    return matmul(stream, left, right, c, epilogue, options);
  }
  for_each_problem(a, b, c, epilogue,
                   [&](const Problem& problem) { return solve(stream, problem, options); });
}

} // namespace cube::detail

std::string cube::to_string(const MatmulConfig& config) {
  constexpr std::array kernels{"plain",    "tiled",          "hopper",
                               "few_rows", "hopper_weights", "hopper_few_rows",
                               "blocked",  "streamed",       "staged"};
  const auto number = static_cast<std::size_t>(config.kernel);
  std::string text = '{' + (number < kernels.size() ? kernels.at(number) : std::to_string(number));
  for (const auto& [name, value] : {std::pair("rows", config.rows),
                                    {"columns", config.columns},
                                    {"planes", config.planes},
                                    {"stages", config.stages},
                                    {"lookahead", config.lookahead},
                                    {"split", config.split},
                                    {"parts", config.parts}})
    text += ", " + std::string(name) + ' ' + std::to_string(value);
  return text + '}';
}
