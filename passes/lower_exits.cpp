// SPIR-V and SIMD lanes cannot jump out of structured control flow, so exits become flags:
//
//   loop {                        loop {
//     if c { exit loop }            live = true; go = true
//     rest                  =>      if c { live = false; go = false }
//   }                               if live { rest }
//                                   next go
//                                 }
//
// The bodies of the kernel and of functions have a `live` flag too. Leaving one clears the flags of
// every level on the way.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

#include <llvm/ADT/MapVector.h>

namespace cube::ir {
namespace {

/// Later passes recurse into blocks.
constexpr unsigned deepest_nesting = 1000;

class ExitLowering {
public:
  LogicalResult run(KernelOp kernel) {
    const SmallVector<ExitOp> exits = collect<ExitOp>(kernel);
    if (exits.empty()) return mlir::success();
    const bool has_barrier = has_cube_barrier(kernel);
    for (ExitOp exit : exits) {
      if (failed(clear_flags(exit))) return mlir::failure();
      if (has_barrier && exit.getKind() == Exit::kernel) Builder(exit).make<RetireOp>();
    }
    if (failed(check_depth(*kernel.getBody(), 0))) return mlir::failure();
    // Back to front, so that each operation moves only once.
    for (const auto& [op, live] : llvm::reverse(leaving_)) guard_rest(op, live);
    for (ExitOp exit : exits) exit.erase();
    for (const auto& [loop, go] : go_) {
      NextOp next = llvm::cast<LoopOp>(loop).next();
      Builder ops(next);
      next.getGoMutable().set(ops.make<GetOp>(ops.getI1Type(), go));
    }
    return mlir::success();
  }

private:
  using Flags = llvm::MapVector<Operation*, Value>;

  /// The flag of a loop or of the kernel, declared on first use.
  static Value flag(Flags& flags, Operation* level) {
    Value& variable = flags[level];
    if (variable) return variable;
    Builder ops(level);
    ops.setInsertionPointToStart(&level->getRegion(0).front());
    return variable = ops.make<VarOp>(ops.boolean(true));
  }

  /// Clears the flags of each level that `exit` leaves, and notes the operations that it cuts
  /// short.
  LogicalResult clear_flags(ExitOp exit) {
    Builder ops(exit);
    SmallVector<Operation*> left{exit};
    for (Operation* op = exit->getParentOp();; op = op->getParentOp()) {
      auto loop = dyn_cast<LoopOp>(op);
      const bool is_function = loop && loop.getIsFunction();
      const bool repeats = loop && !is_function;
      if (op->getNumResults() != 0 || (repeats && !is_constant(loop.next().getGo(), 1))) {
        return exit.emitOpError("cannot leave a block that passes values on");
      }
      if (!isa<scf::IfOp>(op)) {
        const Value live = flag(live_, op);
        ops.make<SetOp>(live, ops.boolean(false));
        for (Operation* inner : left) leaving_.insert({inner, live});
        left.clear();
        if (repeats && exit.getKind() != Exit::iteration)
          ops.make<SetOp>(flag(go_, loop), ops.boolean(false));
        if (!loop || exit.getKind() < Exit::kernel ||
            (is_function && exit.getKind() == Exit::function))
          return mlir::success();
      }
      left.push_back(op);
    }
  }

  LogicalResult check_depth(Block& block, unsigned depth) {
    for (Operation& op : block) {
      for (mlir::Region& region : op.getRegions())
        if (!region.empty() && failed(check_depth(region.front(), depth + 1)))
          return mlir::failure();
      if (!leaving_.contains(&op) || ++depth <= deepest_nesting) continue;
      return mlir::emitError(op.getLoc())
             << "more than " << deepest_nesting << " exits, assertions and blocks lie on the way "
             << "to this line; put them in a cube_for";
    }
    return mlir::success();
  }

  static void guard_rest(Operation* op, Value live) {
    Block* block = op->getBlock();
    const auto end =
        block->mightHaveTerminator() ? block->getTerminator()->getIterator() : block->end();
    if (std::next(op->getIterator()) == end) return;
    Builder ops(op);
    ops.setInsertionPointAfter(op);
    auto rest =
        ops.make<scf::IfOp>(ops.make<GetOp>(ops.getI1Type(), live), /*withElseRegion=*/false);
    rest.thenBlock()->getOperations().splice(rest.thenBlock()->begin(), block->getOperations(),
                                             std::next(rest->getIterator()), end);
  }

  Flags live_;
  Flags go_;
  /// The operations that a unit may not come out of, each with the flag that tells.
  llvm::MapVector<Operation*, Value> leaving_;
};

} // namespace

LogicalResult lower_exits(KernelOp kernel, const TargetInfo& /*target*/) {
  return ExitLowering().run(kernel);
}

} // namespace cube::ir
