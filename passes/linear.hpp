#pragma once

#include "ir/build.hpp"

#include <mlir/IR/IRMapping.h>

namespace cube::ir {

/// An integer as the rest and a small constant that is added or subtracted last.
std::pair<Value, int64_t> split_constant(Value value);

/// Finds the integers in a loop that are `first + slope * (counter - its first value)`, in wrapping
/// arithmetic, and computes both parts before the loop.
class Linear {
public:
  explicit Linear(LoopOp loop);

  /// Whether all iterations have the same value, which can be computed before the loop.
  [[nodiscard]] bool is_invariant(Value value) const;
  /// An invariant integer is linear too.
  [[nodiscard]] bool is_linear(Value value) const;

  /// `ops` must insert before the loop, and `value` must be linear.
  Value at_first(Builder& ops, Value value);
  Value slope(Builder& ops, Value value);

private:
  [[nodiscard]] bool keeps_linear(Operation* op) const;

  LoopOp loop_;
  /// Of the values inside the loop.
  llvm::DenseSet<Value> invariant_;
  llvm::DenseSet<Value> moving_;
  mlir::IRMapping firsts_;
  llvm::DenseMap<Value, Value> slopes_;
};

} // namespace cube::ir
