#pragma once

#include "passes/passes.hpp"

namespace cube::ir {

class Census;

struct Pass {
  StringRef name;
  LogicalResult (*run)(KernelOp, const TargetInfo&);
  /// If this is given and false, the pipeline ends with the same kernel without `run`.
  bool (*is_needed)(const Census&) = nullptr;
};

/// The passes from a traced kernel to one that a back end takes, in order.
SmallVector<Pass> pipeline(TargetInfo::Backend backend);

/// The passes that the interpreter needs. They optimize nothing.
ArrayRef<Pass> interpreter_pipeline();

/// The passes that find all that is refused on every device.
ArrayRef<Pass> shared_pipeline();

} // namespace cube::ir
