#pragma once

// One forward walk knows two things at each operation: a range for every integer, and the
// comparisons that the branches and loops around it have established.

#include "ir/build.hpp"

#include "ir/dialect.hpp"

#include <llvm/ADT/ScopedHashTable.h>
#include <mlir/Interfaces/InferIntRangeInterface.h>

namespace cube::ir {

class RangeAnalysis {
public:
  using Range = mlir::ConstantIntRanges;

  explicit RangeAnalysis(KernelOp kernel) : kernel_(kernel) {}

  /// Calls `visit` for each operation, after those inside it. The queries below then answer for
  /// the place of that operation, and know its results.
  void walk(llvm::function_ref<void(Operation*)> visit);

  /// The range of all lanes of an integer or an `index`.
  [[nodiscard]] Range range_of(Value value) const;
  /// Drops the guard of `op`, if it is an access whose guard is always true.
  void drop_proven_guard(Operation* op);

private:
  /// A value is below `limit`, unsigned, or at most `limit` unless `strict`.
  struct Bound {
    Value limit;
    bool strict;
  };
  using Ranges = SmallVector<std::optional<Range>>;

  /// How far a proof may follow definitions and bounds.
  static constexpr int reach = 4;

  /// Gives the ranges of what the block's terminator takes.
  Ranges walk(Block& block, llvm::function_ref<void()> assumptions);
  void walk_regions(Operation* op);
  [[nodiscard]] Ranges ranges_of(ValueRange values) const;
  void define(Value value, const Range& range);
  void define_unsigned(Value value, uint64_t least, uint64_t most);
  void infer(Operation* op);
  /// The range of a side of a `select`.
  Range range_if(Value value, Value condition, bool truth);
  void narrow(Value value, const Range& range);
  void assume_less(Value low, Value high, bool strict, bool is_signed);
  void assume_comparison(Predicate predicate, Value a, Value b);
  void assume(Value condition, bool truth, int depth);
  void assume_in_range(LoopOp loop);
  bool is_below(Value low, Value high, bool strict, int depth);
  bool holds(Value guard);

  KernelOp kernel_;
  llvm::function_ref<void(Operation*)> visit_;
  llvm::ScopedHashTable<Value, std::optional<Range>> ranges_;
  llvm::ScopedHashTable<Value, Bound> bounds_;
};

} // namespace cube::ir
