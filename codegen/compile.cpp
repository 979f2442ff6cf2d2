#include "codegen/compile.hpp"
#include "codegen/census.hpp"
#include "codegen/host/host.hpp"
#include "codegen/pipeline.hpp"
#include "codegen/ptx/ptx.hpp"
#include "codegen/spirv/spirv.hpp"
#include "codegen/stack.hpp"
#include "ir/errors.hpp"
#include "ir/stopwatch.hpp"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Verifier.h>

namespace cube::ir {
namespace {

std::string text_of(KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text + '\n';
}

std::vector<std::string> strings_in(mlir::ArrayAttr list) {
  std::vector<std::string> strings;
  if (!list) return strings;
  for (const StringRef text : list.getAsValueRange<mlir::StringAttr>())
    strings.push_back(text.str());
  return strings;
}

void run_passes(KernelOp kernel, const TargetInfo& target, ArrayRef<Pass> passes,
                Observer observe) {
  // MLIR is built without exceptions, so its diagnostics are thrown only once it has returned.
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(kernel.getContext(), [&](mlir::Diagnostic& report) {
    if (problem.empty()) problem = located(kernel, report.getLocation(), report.str());
  });
  const auto verify = [&](StringRef step) {
    if (failed(mlir::verify(kernel))) throw InternalError("after " + step.str() + ", " + problem);
  };
  const auto show = [&](Stage::Kind kind, StringRef name, std::optional<double> seconds) {
    if (observe)
      observe({kind, name, "mlir", [&] { return text_of(kernel); },
               [&] { return listing_of(kernel); }, seconds});
  };

  if (observe) verify("tracing");
  show(Stage::Kind::traced, "traced", {});
  std::optional<Census> census;
  for (const Pass& pass : passes) {
    const auto start = std::chrono::steady_clock::now();
    if (pass.is_needed == nullptr || pass.is_needed(census ? *census : census.emplace(kernel))) {
      if (failed(pass.run(kernel, target))) throw Error(problem);
      census.reset();
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    const bool is_last = &pass == &passes.back();
    if (observe || is_last) verify(pass.name);
    show(is_last ? Stage::Kind::optimized : Stage::Kind::pass, pass.name, taken.count());
    Stopwatch::lap(pass.name, /*is_pass=*/true);
  }
}

Binary compile_here(KernelOp kernel, const TargetInfo& target, Observer observe) {
  if (target.backend == TargetInfo::Backend::interpreter) {
    // What the passes refuse is refused here too, so that a kernel which passes runs elsewhere.
    const mlir::OwningOpRef<KernelOp> copy = kernel.clone();
    run_passes(kernel, target, interpreter_pipeline(), observe);
    run_passes(*copy, target, shared_pipeline(), nullptr);
    return {};
  }
  // The last pass only marks the IR for those who read it.
  run_passes(kernel, target, ArrayRef<Pass>(pipeline(target.backend)).drop_back(observe ? 0 : 1),
             observe);
  constexpr std::array back_ends{emit_ptx, emit_spirv, emit_host};
  Binary binary = back_ends.at(static_cast<size_t>(target.backend))(kernel, target, observe);
  Stopwatch::lap(target.backend == TargetInfo::Backend::spirv ? "emit" : "generate");
  binary.has_lines = target.has_lines;
  binary.shared_bytes = kernel.getSharedBytes().value_or(0);
  binary.assertions = strings_in(kernel.getAssertionsAttr());
  binary.formats = strings_in(kernel.getFormatsAttr());
  return binary;
}

} // namespace

Binary compile(KernelOp kernel, const TargetInfo& target, Observer observe) {
  Binary binary;
  with_deep_stack([&] { binary = compile_here(kernel, target, observe); });
  return binary;
}

std::string entry_name(KernelOp kernel) {
  constexpr size_t longest = 120;
  std::string name;
  for (const char c : kernel.getTitle().take_front(longest)) {
    if (name.empty() ? llvm::isAlpha(c) : llvm::isAlnum(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  // The suffix keeps a kernel called `exp` or `memcpy` apart from the function.
  return name + (name.empty() || name.back() == '_' ? "kernel" : "_kernel");
}

} // namespace cube::ir
