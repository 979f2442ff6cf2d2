#pragma once

#include <llvm/IR/LegacyPassManager.h>

namespace cube::ir {

/// Code generation in which an instruction that sinks into another block keeps its line. LLVM drops
/// it for a debugger's sake, and all that is computed for a guarded store sinks.
class LineKeepingPasses : public llvm::legacy::PassManager {
public:
  void add(llvm::Pass* pass) override;
};

} // namespace cube::ir
