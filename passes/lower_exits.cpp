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
//
// Hundreds of exits in one block would nest as deep, and compiling takes the square of that. So
// after the first few, they are put in groups that follow each other, each under `if live`.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

#include <llvm/ADT/MapVector.h>

namespace cube::ir {
namespace {

/// Later passes recurse into blocks.
constexpr unsigned deepest_nesting = 1000;

/// The exits of a block that stay nested, and those in each later group.
constexpr size_t group_size = 8;

/// Whether `value` is computed from constants alone.
bool is_comptime(Value value, llvm::DenseMap<Value, bool>& known) { // NOLINT(misc-no-recursion)
  if (const auto found = known.find(value); found != known.end()) return found->second;
  Operation* op = value.getDefiningOp();
  const bool is = op != nullptr && op->getNumRegions() == 0 && isPure(op) &&
                  (op->getNumOperands() != 0 || isa<arith::ConstantOp>(op)) &&
                  llvm::all_of(op->getOperands(), [&](Value x) { return is_comptime(x, known); });
  return known[value] = is;
}

/// Makes the values of `group` reach their users after it. Their variables are declared at `top`.
void pass_values_on(scf::IfOp group, Operation* top, llvm::DenseMap<Value, bool>& known) {
  const auto is_later = [&](mlir::OpOperand& use) { return !group->isAncestor(use.getOwner()); };
  const auto is_known = [&](Value value) {
    return !top->getParentRegion()->isProperAncestor(value.getParentRegion()) &&
           is_comptime(value, known);
  };
  for (Operation& op : llvm::make_early_inc_range(group.thenBlock()->without_terminator())) {
    // What stays a constant may be the bound of a loop that is unrolled.
    const bool is_movable = isa<ArrayOp, SharedOp>(op) || (op.getNumRegions() == 0 && isPure(&op));
    if (is_movable && llvm::all_of(op.getOperands(), is_known)) {
      op.moveBefore(top);
      continue;
    }
    Builder before(top);
    Builder after(&op);
    after.setInsertionPointAfter(&op);
    for (Value result : op.getResults()) {
      const auto later = llvm::map_to_vector(llvm::make_filter_range(result.getUses(), is_later),
                                             [](mlir::OpOperand& use) { return &use; });
      if (later.empty()) continue;
      if (auto variable = dyn_cast<VarOp>(op)) {
        after.make<SetOp>(variable, variable.getInit());
        variable.getInitMutable().set(before.zero(variable.getInit().getType()));
        variable->moveBefore(top);
        continue;
      }
      const Value variable = before.make<VarOp>(before.zero(result.getType()));
      after.make<SetOp>(variable, result);
      for (mlir::OpOperand* use : later)
        use->set(Builder(use->getOwner()).make<GetOp>(result.getType(), variable));
    }
  }
}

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
    group_exits();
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

  void group_exits() {
    llvm::MapVector<Block*, SmallVector<Operation*>> by_block;
    for (const auto& [op, live] : leaving_) by_block[op->getBlock()].push_back(op);
    for (const auto& [block, exits] : by_block) {
      // A tile cannot be kept in a variable.
      if (exits.size() <= 2 * group_size || !block->getOps<TileOp>().empty()) continue;
      const Value live = leaving_.lookup(exits[0]);
      SmallVector<scf::IfOp> groups;
      for (size_t last = (exits.size() - 1) / group_size * group_size; last > 0;
           last -= group_size) {
        if (const scf::IfOp group = guard_rest(
                exits[last - 1], live, groups.empty() ? nullptr : groups.back()->getPrevNode()))
          groups.push_back(group);
      }
      Operation* top = groups.back()->getPrevNode();
      llvm::DenseMap<Value, bool> known;
      for (const scf::IfOp group : llvm::reverse(groups)) pass_values_on(group, top, known);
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

  /// Puts what follows `op` under the flag, up to `limit` if there is one. Null if nothing follows.
  static scf::IfOp guard_rest(Operation* op, Value live, Operation* limit = nullptr) {
    Block* block = op->getBlock();
    auto end = block->mightHaveTerminator() ? block->getTerminator()->getIterator() : block->end();
    if (limit != nullptr) end = limit->getIterator();
    if (std::next(op->getIterator()) == end) return nullptr;
    Builder ops(op);
    ops.setInsertionPointAfter(op);
    auto rest =
        ops.make<scf::IfOp>(ops.make<GetOp>(ops.getI1Type(), live), /*withElseRegion=*/false);
    rest.thenBlock()->getOperations().splice(rest.thenBlock()->begin(), block->getOperations(),
                                             std::next(rest->getIterator()), end);
    return rest;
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
