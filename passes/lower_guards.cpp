#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {

LogicalResult lower_guards(KernelOp kernel, const TargetInfo& /*target*/) {
  for (InBoundsOp check : collect<InBoundsOp>(kernel)) {
    if (check->use_empty()) {
      check.erase();
      continue;
    }
    Builder ops(check);
    replace(check, kernel.getUnchecked()
                       ? ops.boolean(true)
                       : ops.compare(Predicate::ult, check.getIndex(), check.getLength()));
  }
  return mlir::success();
}

} // namespace cube::ir
