// Runs a loop on the integers that are known when it is compiled.

#include "passes/unroll.hpp"

#include <mlir/IR/Matchers.h>

namespace cube::ir {
namespace {

using mlir::Attribute;

class Constants {
public:
  /// Null if it is not known.
  [[nodiscard]] Attribute of(Value value) const {
    Attribute constant;
    return mlir::matchPattern(value, mlir::m_Constant(&constant)) ? constant : known_.lookup(value);
  }

  void assign(ValueRange to, ValueRange from) {
    const auto values = llvm::map_to_vector(from, [&](Value value) { return of(value); });
    for (auto [name, value] : llvm::zip_equal(to, values)) known_[name] = value;
  }

  void run(Block& block) {
    for (Operation& op : block.without_terminator()) {
      for (const Value result : op.getResults()) known_.erase(result);
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        enter(branch);
      } else if (op.getNumResults() == 1 && op.getResult(0).getType().isInteger() &&
                 (isa<arith::ArithDialect>(op.getDialect()) || isa<CastOp>(op))) {
        known_[op.getResult(0)] = evaluate(&op);
      }
    }
  }

private:
  void enter(scf::IfOp branch) {
    const auto condition = llvm::dyn_cast_or_null<mlir::IntegerAttr>(of(branch.getCondition()));
    if (!condition || branch.getNumResults() == 0) return;
    Block* side = condition.getValue().isOne() ? branch.thenBlock() : branch.elseBlock();
    run(*side);
    assign(branch.getResults(), side->getTerminator()->getOperands());
  }

  [[nodiscard]] Attribute evaluate(Operation* op) const {
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return of(x); });
    if (llvm::is_contained(operands, Attribute())) return {};
    // A folder may change its operation.
    mlir::OwningOpRef<Operation*> copy(op->clone());
    SmallVector<mlir::OpFoldResult> folded;
    if (failed(copy.get()->fold(operands, folded)) || folded.empty()) return {};
    const auto value = dyn_cast<Value>(folded[0]);
    return llvm::dyn_cast_or_null<mlir::IntegerAttr>(value ? of(value)
                                                           : llvm::cast<Attribute>(folded[0]));
  }

  llvm::DenseMap<Value, Attribute> known_;
};

} // namespace

std::optional<uint64_t> count_iterations(LoopOp loop, uint64_t most) {
  Constants constants;
  constants.assign(loop.carried(), loop.getInits());
  for (uint64_t count = 1; count <= most; ++count) {
    constants.run(*loop.getBody());
    const auto go = llvm::dyn_cast_or_null<mlir::IntegerAttr>(constants.of(loop.next().getGo()));
    if (!go) break;
    if (go.getValue().isZero()) return count;
    constants.assign(loop.carried(), loop.next().getValues());
  }
  return std::nullopt;
}

} // namespace cube::ir
