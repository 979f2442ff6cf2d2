#pragma once

// Arithmetic with C++ operators, for the passes that write whole algorithms.

#include "ir/build.hpp"

namespace cube::ir {

/// A scalar or a vector, whose operators emit. A number beside it takes its type. Floats round
/// after each operation. Integers wrap, shift in zeros and compare as signed.
class Expr {
public:
  Expr(Builder& ops, Value value) : ops_(&ops), value_(value) {}

  /// The other operand of an operator: an `Expr` or a number.
  class Operand {
  public:
    Operand(const Expr& expr) : value_(expr.value_) {}
    Operand(double number) : real_(number) {}
    Operand(std::integral auto number)
        : real_(static_cast<double>(number)), bits_(static_cast<uint64_t>(number)) {}

  private:
    friend Expr;
    Value value_;
    double real_ = 0;
    uint64_t bits_ = 0;
  };

  operator Value() const { return value_; }
  [[nodiscard]] Builder& ops() const { return *ops_; }
  [[nodiscard]] Type type() const { return value_.getType(); }
  [[nodiscard]] Expr with(Value value) const { return {*ops_, value}; }
  /// `operand`, with this type if it is a number.
  [[nodiscard]] Expr like(const Operand& operand) const;

  template <class Op, class... Operands>
  [[nodiscard]] Expr apply(const Operands&... others) const {
    return with(ops_->fold<Op>(value_, like(others).value_...));
  }

  Expr operator+(const Operand& b) const { return by_type<arith::AddFOp, arith::AddIOp>(b); }
  Expr operator-(const Operand& b) const { return by_type<arith::SubFOp, arith::SubIOp>(b); }
  Expr operator*(const Operand& b) const { return by_type<arith::MulFOp, arith::MulIOp>(b); }
  Expr operator/(const Operand& b) const { return by_type<arith::DivFOp, arith::DivUIOp>(b); }
  Expr operator&(const Operand& b) const { return apply<arith::AndIOp>(b); }
  Expr operator|(const Operand& b) const { return apply<arith::OrIOp>(b); }
  Expr operator^(const Operand& b) const { return apply<arith::XOrIOp>(b); }
  Expr operator<<(const Operand& b) const { return apply<arith::ShLIOp>(b); }
  Expr operator>>(const Operand& b) const { return apply<arith::ShRUIOp>(b); }
  Expr operator~() const { return with(ops_->invert(value_)); }
  Expr operator-() const { return is_float(type()) ? apply<arith::NegFOp>() : like(0) - *this; }

  Expr operator<(const Operand& b) const { return compare(Real::OLT, Predicate::slt, b); }
  Expr operator>(const Operand& b) const { return compare(Real::OGT, Predicate::sgt, b); }
  Expr operator>=(const Operand& b) const { return compare(Real::OGE, Predicate::sge, b); }
  [[nodiscard]] Expr is(const Operand& b) const { return compare(Real::OEQ, Predicate::eq, b); }
  [[nodiscard]] Expr is_not(const Operand& b) const { return compare(Real::UNE, Predicate::ne, b); }
  /// `<`, for unsigned integers.
  [[nodiscard]] Expr below(const Operand& b) const { return compare(Real::OLT, Predicate::ult, b); }

  /// See `cube.cast`.
  [[nodiscard]] Expr to(Type element, bool is_signed = false) const {
    return with(ops_->convert(value_, element_of(element), is_signed));
  }
  /// The same bits.
  [[nodiscard]] Expr as(Type element) const {
    return with(ops_->reinterpret(value_, element_of(element)));
  }
  [[nodiscard]] Expr bits() const { return with(ops_->bits(value_)); }

private:
  using Real = arith::CmpFPredicate;

  template <class OnFloats, class OnIntegers>
  [[nodiscard]] Expr by_type(const Operand& b) const {
    return is_float(type()) ? apply<OnFloats>(b) : apply<OnIntegers>(b);
  }
  [[nodiscard]] Expr compare(Real on_floats, Predicate on_integers, const Operand& b) const;

  Builder* ops_;
  Value value_;
};

Expr select(const Expr& condition, const Expr::Operand& yes, const Expr& no);

/// For floats, a NaN in `a` is kept.
Expr at_most(const Expr& a, const Expr::Operand& limit);
Expr at_least(const Expr& a, const Expr::Operand& limit);

Expr builtin(Builtin function, ArrayRef<Expr> operands, bool is_signed = false);

/// See `cube.opaque`.
Expr opaque(const Expr& x);

/// `usual` if the scalar `is_usual` holds. Only the other units compute `unusual`.
Expr unless_unusual(const Expr& is_usual, const Expr& usual, llvm::function_ref<Expr()> unusual);

/// `scalar` on each lane of the operands.
Expr lane_by_lane(ArrayRef<Expr> operands, llvm::function_ref<Expr(ArrayRef<Expr>)> scalar);

/// Replaces each operation with one result for which `rewritten` gives a value. What that emits is
/// not looked at again.
void rewrite_operations(KernelOp kernel,
                        llvm::function_ref<Value(Operation*, ArrayRef<Expr> operands)> rewritten);

} // namespace cube::ir
