// `a[i]` needs no guard under `cube_if (i < a.len())`, nor `table[x & 7]` in an array of 8.

#include "passes/passes.hpp"
#include "passes/range_analysis.hpp"

namespace cube::ir {

LogicalResult prove_bounds(KernelOp kernel, const TargetInfo& /*target*/) {
  RangeAnalysis ranges(kernel);
  ranges.walk([&](Operation* op) { ranges.drop_proven_guard(op); });
  return mlir::success();
}

} // namespace cube::ir
