#pragma once

#include "ir/dialect.hpp"

namespace cube::ir {

/// How a value differs between the active units of a group: unit `n` has `first + n * stride`, in
/// wrapping arithmetic, unless the value is varying.
struct Spread {
  bool varying = false;
  int64_t stride = 0;
  /// Low bits of `first` that are known to be zero.
  unsigned zeros = 0;

  [[nodiscard]] bool uniform() const { return !varying && stride == 0; }
  bool operator==(const Spread&) const = default;
};

/// The spread of every value in a kernel without variables, for planes of `group` units.
class Uniformity {
public:
  /// With `spans_planes`, the group is a cube, whose planes each have their own votes.
  Uniformity(KernelOp kernel, unsigned group, bool spans_planes = false);

  [[nodiscard]] Spread operator[](Value value) const { return spreads_.lookup(value); }
  /// Whether the units of a group can disagree on the way through a branch or a loop.
  [[nodiscard]] bool diverges(Operation* op) const;

private:
  void visit(Block& block);
  void visit_call(CallOp call);
  void visit_regions(Operation* op);
  void merge(Value value, Spread spread);
  [[nodiscard]] Spread transfer(Operation* op) const;
  [[nodiscard]] Spread transfer_with_constant(Operation* op, const APInt& constant) const;
  [[nodiscard]] std::optional<unsigned> differing_bits(Value value) const;

  unsigned group_;
  unsigned units_;
  bool spans_planes_;
  bool changed_ = false;
  /// The functions that this sweep has been through.
  llvm::DenseSet<Block*> visited_;
  llvm::DenseMap<Value, Spread> spreads_;
};

} // namespace cube::ir
