#include "codegen/spirv/nesting.hpp"
#include "ir/errors.hpp"

#include <mlir/IR/SymbolTable.h>

namespace cube::ir {
namespace {

/// Counts the blocks as they are once each call is inlined.
class Nesting {
public:
  explicit Nesting(Operation* module) : symbols_(module) {}

  unsigned inside(Operation* op) { // NOLINT(misc-no-recursion): the nesting is limited
    unsigned deepest = 0;
    for (mlir::Region& region : op->getRegions())
      for (Operation& inner : region.getOps()) deepest = std::max(deepest, of(&inner));
    return deepest;
  }

private:
  unsigned of(Operation* op) { // NOLINT(misc-no-recursion)
    if (op->getNumRegions() != 0) return inside(op) + 1;
    const auto callee = op->getAttrOfType<mlir::FlatSymbolRefAttr>("callee");
    if (!callee) return 0;
    if (!functions_.contains(callee)) {
      const unsigned depth = inside(symbols_.lookup(callee.getAttr()));
      functions_[callee] = depth;
    }
    return functions_[callee];
  }

  mlir::SymbolTable symbols_;
  llvm::DenseMap<mlir::Attribute, unsigned> functions_;
};

} // namespace

void check_nesting(KernelOp kernel, Operation* module, const TargetInfo& target) {
  const unsigned limit = target.vulkan.is_mesa_software ? 76 : 1023;
  // The function does not count.
  const unsigned depth = Nesting(module).inside(module) - 1;
  if (depth <= limit) return;
  throw Error(located(kernel, llvm::formatv("blocks, exits and assertions are nested {0} deep, but "
                                            "{1} offers {2}; put them in a cube_for",
                                            depth, target.name, limit)
                                  .str()));
}

} // namespace cube::ir
