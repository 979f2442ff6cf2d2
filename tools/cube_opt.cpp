// Runs passes, or the whole compiler, on the text form of kernels.

#include "codegen/compile.hpp"
#include "codegen/pipeline.hpp"
#include "codegen/targets.hpp"
#include "tools/opt_guards.hpp"

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

namespace {

using namespace cube::ir;
namespace cl = llvm::cl;

struct Options {
  cl::opt<std::string> target{"target", cl::desc("The target, as for inspect"), cl::init("sm_90")};
  cl::opt<unsigned> max_lanes{"max-lanes", cl::desc("Override the target's widest vector")};
  cl::opt<unsigned> plane_dim{"plane-dim", cl::desc("Override the target's plane width")};

  [[nodiscard]] TargetInfo chosen_target() const {
    TargetInfo info = target_named(target.getValue());
    if (max_lanes != 0) info.max_lanes = max_lanes;
    if (plane_dim != 0) info.features.plane_dim = plane_dim;
    return info;
  }
};

/// One of our passes as one of MLIR's.
class Adapter final : public mlir::PassWrapper<Adapter, mlir::OperationPass<KernelOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Adapter)

  Adapter(cube::ir::Pass pass, const Options& options) : pass_(pass), options_(options) {}

  [[nodiscard]] StringRef getArgument() const override { return pass_.name; }
  [[nodiscard]] StringRef getDescription() const override { return "A cube pass"; }

  void runOnOperation() override {
    if (failed(admit(getOperation()))) return signalPassFailure();
    on_crash_say(pass_.name.str() + " has crashed on this kernel. It may need the passes that come "
                                    "before it; if those have run, please report it");
    try {
      if (failed(pass_.run(getOperation(), options_.chosen_target()))) signalPassFailure();
    } catch (const std::exception& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

private:
  cube::ir::Pass pass_;
  const Options& options_;
};

LogicalResult run_pipeline(KernelOp kernel, const TargetInfo& target) {
  return mlir::success(llvm::all_of(pipeline(target.backend), [&](const Pass& pass) {
    return succeeded(pass.run(kernel, target));
  }));
}

LogicalResult print_code(KernelOp kernel, const TargetInfo& target) {
  compile(kernel, target, [](const Stage& stage) {
    if (stage.kind == Stage::Kind::code) llvm::outs() << stage.text();
  });
  return mlir::success();
}

int refuse(const llvm::Twine& problem) {
  llvm::errs() << "cube-opt: error: " << problem << '\n';
  return 1;
}

} // namespace

int main(int argc, char** argv) {
  Options options;
  llvm::StringMap<Pass> passes;
  for (const auto backend :
       {TargetInfo::Backend::ptx, TargetInfo::Backend::spirv, TargetInfo::Backend::host}) {
    for (const Pass& pass : pipeline(backend)) passes[pass.name] = pass;
  }
  passes["optimize"] = {"optimize", run_pipeline};
  passes["emit-code"] = {"emit-code", print_code};
  for (const auto& entry : passes) {
    mlir::registerPass([&] { return std::make_unique<Adapter>(entry.second, options); });
  }
  mlir::DialectRegistry registry;
  registry.insert<CubeDialect>();
  const auto [from, to] = mlir::registerAndParseCLIOptions(
      argc, argv,
      "Runs cube's passes on kernels. --optimize runs them all, and --emit-code also prints the "
      "target's code.\n",
      registry);

  std::string problem;
  auto input = mlir::openInputFile(from, &problem);
  const auto output = input ? mlir::openOutputFile(to, &problem) : nullptr;
  if (!output) return refuse(problem);
  if (const auto line = too_deep_line(input->getBuffer()))
    return refuse(from + ':' + llvm::Twine(*line) + ": brackets are nested too deep for a kernel");
  on_crash_say("MLIR cannot read " + from + ", and does not say where it is malformed");
  if (failed(mlir::MlirOptMain(output->os(), std::move(input), registry,
                               mlir::MlirOptMainConfig::createFromCLOptions())))
    return 1;
  output->keep();
}
