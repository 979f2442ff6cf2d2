#pragma once

#include "ir/dialect.hpp"

namespace cube::ir {

using Values = SmallVector<Value>;
using Predicate = arith::CmpIPredicate;

/// Short spellings of the operations that the tracer and the passes emit. Each works on scalars
/// and vectors alike.
class Builder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`, with its location.
  explicit Builder(Operation* op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  template <class Op, class... Args>
  Op make(Args&&... args) {
    return Op::create(*this, getLoc(), std::forward<Args>(args)...);
  }
  /// The result of an operation, folded if it can be.
  template <class Op, class... Args>
  Value fold(Args&&... args) {
    return createOrFold<Op>(std::forward<Args>(args)...);
  }

  /// The low bits of `value` in every lane.
  Value integer(Type type, uint64_t value);
  Value real(Type type, double value);
  Value zero(Type type);
  Value boolean(bool value) { return integer(getI1Type(), value ? 1 : 0); }

  Value add(Value a, Value b) { return fold<arith::AddIOp>(a, b); }
  Value sub(Value a, Value b) { return fold<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) { return fold<arith::MulIOp>(a, b); }
  Value both(Value a, Value b) { return fold<arith::AndIOp>(a, b); }
  Value either(Value a, Value b) { return fold<arith::OrIOp>(a, b); }
  Value invert(Value a) { return fold<arith::XOrIOp>(a, integer(a.getType(), ~uint64_t{0})); }
  Value select(Value c, Value a, Value b) { return fold<arith::SelectOp>(c, a, b); }
  Value compare(Predicate p, Value a, Value b) { return fold<arith::CmpIOp>(p, a, b); }

  Value add(Value a, uint64_t b) { return add(a, integer(a.getType(), b)); }
  Value mul(Value a, uint64_t b) { return mul(a, integer(a.getType(), b)); }
  Value both(Value a, uint64_t b) { return both(a, integer(a.getType(), b)); }
  Value either(Value a, uint64_t b) { return either(a, integer(a.getType(), b)); }
  Value compare(Predicate p, Value a, uint64_t b) { return compare(p, a, integer(a.getType(), b)); }
  Value shift_left(Value a, uint64_t n) { return fold<arith::ShLIOp>(a, integer(a.getType(), n)); }
  Value shift_right(Value a, uint64_t n) {
    return fold<arith::ShRUIOp>(a, integer(a.getType(), n));
  }

  /// Converts each lane to `element`; see `cube.cast`.
  Value convert(Value value, Type element, bool is_signed = false);
  /// Each lane's bits as an `element` of the same size.
  Value reinterpret(Value value, Type element);
  /// Each lane's bits as an integer.
  Value bits(Value value) { return reinterpret(value, getIntegerType(lane_bits(value.getType()))); }

  /// A scalar in `width` lanes. A vector stays as it is.
  Value splat(Value value, unsigned width);
  /// `count` lanes from `start` on, taken from the parts of a concatenation where there is one.
  Value lanes(Value value, unsigned start, unsigned count = 1);
  Value concat(ValueRange parts);
  Value combine(Combiner combiner, bool is_signed, Value a, Value b);

  using Branch = llvm::function_ref<Values()>;
  /// An `scf.if` whose results are what the two callbacks give.
  ValueRange branch(Value condition, mlir::TypeRange types, Branch then, Branch otherwise);
  /// A loop whose body has its arguments but no operation yet.
  LoopOp loop(ValueRange range, Value down, ValueRange inits, bool is_signed = false);
};

/// Replaces `op`'s results by `values` and erases it.
void replace(Operation* op, ValueRange values);

/// Erases the pure operations without regions whose results nothing uses.
void erase_unused(KernelOp kernel);

} // namespace cube::ir
