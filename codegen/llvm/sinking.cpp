#include "codegen/llvm/sinking.hpp"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/Passes.h>

namespace cube::ir {
namespace {

using Lines = llvm::DenseMap<const llvm::MachineInstr*, llvm::DebugLoc>;

/// One of these notes the lines before the sinking, and another puts them back after it.
class LinePass final : public llvm::MachineFunctionPass {
public:
  LinePass(std::shared_ptr<Lines> lines, bool restores)
      : MachineFunctionPass(id), lines_(std::move(lines)), restores_(restores) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction& function) override {
    if (function.getFunction().getSubprogram() == nullptr) return false;
    for (llvm::MachineBasicBlock& block : function) {
      for (llvm::MachineInstr& instruction : block) {
        if (!restores_) {
          (*lines_)[&instruction] = instruction.getDebugLoc();
        } else if (const llvm::DebugLoc line = lines_->lookup(&instruction)) {
          instruction.setDebugLoc(line);
        }
      }
    }
    if (restores_) lines_->clear();
    return restores_;
  }

private:
  static inline char id = 0;

  std::shared_ptr<Lines> lines_;
  bool restores_;
};

} // namespace

void LineKeepingPasses::add(llvm::Pass* pass) {
  if (pass->getPassID() != &llvm::MachineSinkingLegacyID) return PassManager::add(pass);
  const auto lines = std::make_shared<Lines>();
  PassManager::add(new LinePass(lines, /*restores=*/false));
  PassManager::add(pass);
  PassManager::add(new LinePass(lines, /*restores=*/true));
}

} // namespace cube::ir
