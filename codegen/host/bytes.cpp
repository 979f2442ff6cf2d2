// `dot4` and `byte_permute` with AVX2, AVX-512 and VNNI.

#include "codegen/host/operations.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace cube::ir {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr uint64_t each_byte = 0x01010101;

/// Operations on one register of words.
class Words {
public:
  Words(llvm::IRBuilder<>& ir, unsigned lanes)
      : ir_(ir), lanes_(lanes), type_(llvm::FixedVectorType::get(ir.getInt32Ty(), lanes)) {}

  /// For a first operand whose bytes are under 128, and a signed second one.
  IrValue dot4_of_small(ArrayRef<IrValue> x) {
    return call(Intrinsic::x86_avx512_vpdpbusd_256, Intrinsic::x86_avx512_vpdpbusd_512,
                {x[2], x[0], x[1]});
  }

  /// The same without VNNI, for bytes up to `greatest`. No pair of such products saturates 16 bits,
  /// and a chain of them is summed in 16 bits for as long as it fits.
  IrValue dot4_by_pairs(ArrayRef<IrValue> x, uint64_t greatest, PairSums& known) {
    PairSum sum{x[2],
                as_lanes_of(16, call(Intrinsic::x86_avx2_pmadd_ub_sw,
                                     Intrinsic::x86_avx512_pmaddubs_w_512, {x[0], x[1]})),
                greatest * 2 * 128};
    if (const PairSum before = known.lookup(x[2]);
        before.pairs != nullptr && before.bound + sum.bound <= 1U << 15U)
      sum = {before.start, ir_.CreateAdd(before.pairs, sum.pairs), before.bound + sum.bound};
    IrValue result = ir_.CreateAdd(sum.start, call(Intrinsic::x86_avx2_pmadd_wd,
                                                   Intrinsic::x86_avx512_pmaddw_d_512,
                                                   {sum.pairs, constant(0x00010001)}));
    known[result] = sum;
    return result;
  }

  /// VNNI multiplies unsigned bytes by signed ones. Flipping a byte's top bit adds or subtracts
  /// 128, and a second product takes that out again. It needs only one operand, so sums share it.
  IrValue dot4_by_vnni(ArrayRef<IrValue> x, bool is_signed) {
    const auto product = [&](IrValue sum, IrValue moved, IrValue kept) {
      return call(Intrinsic::x86_avx512_vpdpbusd_256, Intrinsic::x86_avx512_vpdpbusd_512,
                  {sum, is_signed ? moved : kept, is_signed ? kept : moved});
    };
    IrValue top = constant(128 * each_byte);
    IrValue start = ir_.CreateSub(x[2], product(constant(0), top, x[1]));
    return product(start, ir_.CreateXor(x[0], top), x[1]);
  }

  /// The even bytes and the odd ones, each as 16 bits.
  IrValue dot4_by_halves(ArrayRef<IrValue> x, bool is_signed) {
    IrValue sum = x[2];
    for (const uint64_t shift : {8U, 0U}) {
      const auto widened = [&](IrValue words) {
        IrValue high = ir_.CreateShl(as_lanes_of(16, words), shift);
        return is_signed ? ir_.CreateAShr(high, 8) : ir_.CreateLShr(high, 8);
      };
      sum =
          ir_.CreateAdd(sum, call(Intrinsic::x86_avx2_pmadd_wd, Intrinsic::x86_avx512_pmaddw_d_512,
                                  {widened(x[0]), widened(x[1])}));
    }
    return sum;
  }

  IrValue byte_permute(ArrayRef<IrValue> x) {
    IrValue selectors = ir_.CreateAnd(x[2], 0xFFFF);
    selectors = ir_.CreateAnd(ir_.CreateOr(selectors, ir_.CreateShl(selectors, 8)), 0x00FF00FF);
    selectors = ir_.CreateOr(selectors, ir_.CreateShl(selectors, 4));
    // The shuffle counts bytes within each four words.
    SmallVector<uint32_t> firsts;
    for (const unsigned lane : llvm::seq(lanes_)) firsts.push_back(lane % 4 * 0x04040404);
    IrValue places = ir_.CreateOr(ir_.CreateAnd(selectors, 3 * each_byte),
                                  llvm::ConstantDataVector::get(ir_.getContext(), firsts));
    const auto from = [&](IrValue words) {
      return as_lanes_of(
          8, call(Intrinsic::x86_avx2_pshuf_b, Intrinsic::x86_avx512_pshuf_b_512, {words, places}));
    };
    IrValue is_high = ir_.CreateIsNotNull(as_lanes_of(8, ir_.CreateAnd(selectors, 4 * each_byte)));
    IrValue high = from(x[1]);
    return ir_.CreateBitCast(ir_.CreateSelect(is_high, high, from(x[0])), type_);
  }

private:
  IrValue constant(uint64_t word) { return llvm::ConstantInt::get(type_, word); }

  IrValue as_lanes_of(unsigned bits, IrValue words) {
    return ir_.CreateBitCast(words,
                             llvm::FixedVectorType::get(ir_.getIntNTy(bits), lanes_ * 32 / bits));
  }

  IrValue call(Intrinsic::ID of_256, Intrinsic::ID of_512, IrValues operands) {
    llvm::Function* callee = Intrinsic::getOrInsertDeclaration(ir_.GetInsertBlock()->getModule(),
                                                               lanes_ == 8 ? of_256 : of_512);
    for (auto [operand, parameter] : llvm::zip_equal(operands, callee->args()))
      operand = ir_.CreateBitCast(operand, parameter.getType());
    return ir_.CreateBitCast(ir_.CreateCall(callee, operands), type_);
  }

  llvm::IRBuilder<>& ir_;
  unsigned lanes_;
  llvm::Type* type_;
};

} // namespace

IrValue HostOperations::emit_bytes(BuiltinOp op, ArrayRef<IrValue> x) {
  const unsigned units = target_.features.plane_dim;
  Words words(ir_, units);
  const auto greatest_byte = [&](IrValue bytes) {
    const llvm::DataLayout& layout = ir_.GetInsertBlock()->getDataLayout();
    const uint64_t word = llvm::computeKnownBits(bytes, layout).getMaxValue().getZExtValue();
    return (word | word >> 8U | word >> 16U | word >> 24U) & 0xFFU;
  };
  const auto is_small = [&](IrValue bytes) { return greatest_byte(bytes) < 128; };
  IrValues ordered(x);
  const bool is_dot = op.getFunction() == Builtin::dot4;
  if (is_dot && is_small(x[1])) std::swap(ordered[0], ordered[1]);
  const bool has_small =
      is_dot && is_small(ordered[0]) && (op.getIsSigned() || is_small(ordered[1]));
  return by_registers(ordered, units, [&](ArrayRef<IrValue> parts) -> IrValue {
    if (!is_dot) return words.byte_permute(parts);
    if (target_.has_vnni)
      return has_small ? words.dot4_of_small(parts) : words.dot4_by_vnni(parts, op.getIsSigned());
    return has_small ? words.dot4_by_pairs(parts, greatest_byte(ordered[0]), pair_sums_)
                     : words.dot4_by_halves(parts, op.getIsSigned());
  });
}

} // namespace cube::ir
