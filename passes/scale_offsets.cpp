// A GPU adds a 32-bit number times a constant to a 64-bit address in one instruction, but needs
// three if the product is taken in 32 bits first. So the last factor of an offset is applied in 64:
//
//   load a[i * 16 + 4]   =>   load a[sext(trunc(i)) * 16 + 4]
//
// An access runs only at an offset below 2^31. A factor that is a power of two hides none of the
// quotient's low 32 bits, so those are all that it has.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// How many sums deep a factor is looked for.
constexpr int reach = 3;

/// The exponent of the power of two that each term of `offset` is written as a multiple of.
unsigned common_shift(Value offset, int depth) {
  if (const auto constant = constant_of(offset)) return constant->countr_zero();
  Operation* op = offset.getDefiningOp();
  if (llvm::isa_and_present<arith::MulIOp>(op)) return common_shift(op->getOperand(1), 0);
  if (depth == 0 || !llvm::isa_and_present<arith::AddIOp, arith::SubIOp>(op)) return 0;
  return std::min(common_shift(op->getOperand(0), depth - 1),
                  common_shift(op->getOperand(1), depth - 1));
}

/// The low 32 bits of `offset >> shift`, for a shift of at most `common_shift`.
Value quotient(Builder& ops, Value offset, unsigned shift) {
  const Type word = ops.getI32Type();
  if (const auto constant = constant_of(offset))
    return ops.integer(word, constant->getZExtValue() >> shift);
  Operation* op = offset.getDefiningOp();
  const Value right = quotient(ops, op->getOperand(1), shift);
  if (isa<arith::MulIOp>(op)) return ops.mul(ops.convert(op->getOperand(0), word), right);
  const Value left = quotient(ops, op->getOperand(0), shift);
  return isa<arith::AddIOp>(op) ? ops.add(left, right) : ops.sub(left, right);
}

} // namespace

LogicalResult scale_offsets(KernelOp kernel, const TargetInfo& /*target*/) {
  constexpr unsigned largest_shift = 12;
  if (kernel.getIndexBits() != 32) return mlir::success();
  for (Operation* op : collect(kernel)) {
    const auto access = Access::of(op);
    if (!access || access->space() != Space::global || constant_of(access->offset)) continue;
    const auto [rest, displacement] = split_displacement(access->offset);
    const unsigned shift = std::min(common_shift(rest, reach), largest_shift);
    if (shift == 0 || !rest.getType().isIndex() || displacement > INT32_MAX) continue;
    Builder ops(op);
    const Value wide =
        ops.convert(quotient(ops, rest, shift), ops.getI64Type(), /*is_signed=*/true);
    const Value scaled = ops.add(ops.mul(wide, uint64_t{1} << shift), displacement);
    llvm::TypeSwitch<Operation*>(op).Case<LoadOp, StoreOp, AtomicOp>(
        [&](auto known) { known.getOffsetMutable().set(scaled); });
  }
  return mlir::success();
}

} // namespace cube::ir
