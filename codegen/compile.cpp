#include "codegen/compile.hpp"
#include "codegen/host/host.hpp"
#include "codegen/ptx/ptx.hpp"
#include "ir/errors.hpp"
#include "passes/passes.hpp"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Verifier.h>

namespace cube::ir {
namespace {

std::string at_line(KernelOp kernel, mlir::Location loc, const std::string& message) {
  const auto line = loc->findInstanceOf<mlir::FileLineColLoc>();
  if (!line) return located(kernel.getTitle(), "", 0, message);
  return located(kernel.getTitle(), line.getFilename().strref(), line.getLine(), message);
}

std::string text_of(KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text + '\n';
}

void run_passes(KernelOp kernel, const TargetInfo& target, Observer observe) {
  // MLIR is built without exceptions, so its diagnostics are thrown only once it has returned.
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(kernel.getContext(), [&](mlir::Diagnostic& report) {
    if (problem.empty()) problem = at_line(kernel, report.getLocation(), report.str());
  });
  const auto verify = [&](StringRef step) {
    if (failed(mlir::verify(kernel))) throw InternalError("after " + step.str() + ", " + problem);
  };
  const auto show = [&](Stage::Kind kind, StringRef name) {
    if (observe) observe({kind, name, "mlir", [&] { return text_of(kernel); }});
  };

  verify("tracing");
  show(Stage::Kind::traced, "traced");
  for (const Pass& pass : pipeline()) {
    if (failed(pass.run(kernel, target))) throw Error(problem);
    const bool is_last = &pass == &pipeline().back();
    if (observe || is_last) verify(pass.name);
    show(is_last ? Stage::Kind::optimized : Stage::Kind::pass, pass.name);
  }
}

} // namespace

Binary compile(KernelOp kernel, const TargetInfo& target, Observer observe) {
  run_passes(kernel, target, observe);
  return target.backend == TargetInfo::Backend::ptx ? emit_ptx(kernel, target, observe)
                                                    : emit_host(kernel, target, observe);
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

void refuse(Operation* op, const std::string& message) {
  auto kernel = isa<KernelOp>(op) ? llvm::cast<KernelOp>(op) : op->getParentOfType<KernelOp>();
  throw Error(at_line(kernel, op->getLoc(), message));
}

} // namespace cube::ir
