#pragma once

#include "codegen/llvm/upstream.hpp"
#include "ir/dialect.hpp"
#include "passes/target_info.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace llvm {
class DIBuilder;
} // namespace llvm

namespace cube::ir {

/// Gives a function's instructions their C++ lines, if the target wants them.
class Lines {
public:
  Lines(KernelOp kernel, const TargetInfo& target, llvm::Function& function);
  ~Lines();
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;

  /// Calls `emit`, for which `ir` is at the line of `op`.
  template <class Emit>
  auto at(Operation* op, llvm::IRBuilderBase& ir, Emit emit) {
    if (!builder_) return emit();
    const llvm::DebugLoc outer = ir.getCurrentDebugLocation();
    ir.SetCurrentDebugLocation(location_of(op));
    auto result = emit();
    ir.SetCurrentDebugLocation(outer);
    return result;
  }

  /// Calls `emit`, which emits the body of `op` into the function that `ir` is in.
  template <class Emit>
  auto inside(FunctionOp op, llvm::IRBuilderBase& ir, Emit emit) {
    const llvm::SaveAndRestore own(function_, describe(op, *ir.GetInsertBlock()->getParent()));
    return emit();
  }

private:
  llvm::DISubprogram* describe(Operation* op, llvm::Function& function);
  llvm::DebugLoc location_of(Operation* op);

  std::unique_ptr<llvm::DIBuilder> builder_;
  llvm::DISubprogram* function_ = nullptr;
};

} // namespace cube::ir
