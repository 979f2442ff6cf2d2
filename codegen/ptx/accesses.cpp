#include "codegen/ptx/accesses.hpp"
#include "codegen/ptx/assembly.hpp"
#include "passes/linear.hpp"

#include <llvm/IR/ConstantRange.h>

namespace cube::ir {

Offset split_offset(KernelOp kernel, Value offset) {
  const auto [rest, displacement] = split_displacement(offset);
  const Offset whole{rest, 1, displacement};
  if (kernel.getIndexBits() != 32 || !rest.getType().isInteger(64)) return whole;

  // `scale_offsets` made this. Its index is far from wrapping, and so is that less a small
  // constant.
  auto product = rest.getDefiningOp<arith::MulIOp>();
  auto cast = product ? product.getLhs().getDefiningOp<CastOp>() : CastOp();
  const auto scale = cast ? constant_of(product.getRhs()) : std::nullopt;
  if (!scale) return whole;
  const auto [index, added] = split_constant(cast.getValue());
  return {index, scale->getZExtValue(),
          displacement + static_cast<uint64_t>(added) * scale->getZExtValue()};
}

bool suits_predicate(LoadOp load) {
  const unsigned bytes = bytes_of(load.getType());
  return load.getGuard() && load.getAlign() >= bytes &&
         llvm::is_contained({1U, 2U, 4U, 8U, 16U}, bytes);
}

IrValue emit_predicated_load(llvm::IRBuilder<>& ir, llvm::Type* type, IrValue address,
                             IrValue guard) {
  const auto bits = static_cast<unsigned>(type->getPrimitiveSizeInBits());
  const unsigned words = std::max(bits / 32, 1U);
  std::string text;
  std::string results;
  std::string constraints;
  for (unsigned word = 0; word < words; ++word) {
    const std::string name = '$' + std::to_string(word);
    text += "mov.b32 " + name + ", 0; ";
    results += (word == 0 ? "" : ", ") + name;
    constraints += "=r,";
  }
  const std::string shape = words == 1 ? llvm::formatv("b{0} {1}", bits, results).str()
                                       : llvm::formatv("v{0}.b32 {{{1}}", words, results).str();
  text += llvm::formatv("@${0} ld.global.nc.{1}, [${2}];", words, shape, words + 1);
  llvm::CallInst* call = emit_pure_assembly(ir, text, constraints + "b,l",
                                            SmallVector<llvm::Type*>(words, ir.getInt32Ty()),
                                            {guard, ir.CreatePtrToInt(address, ir.getInt64Ty())});
  if (bits < 32) call->addRangeRetAttr(llvm::ConstantRange(APInt(32, 0), APInt(32, 1U << bits)));
  if (words == 1) return ir.CreateBitCast(ir.CreateTrunc(call, ir.getIntNTy(bits)), type);
  IrValue all = llvm::PoisonValue::get(llvm::FixedVectorType::get(ir.getInt32Ty(), words));
  for (unsigned word = 0; word < words; ++word)
    all = ir.CreateInsertElement(all, ir.CreateExtractValue(call, word), word);
  return ir.CreateBitCast(all, type);
}

} // namespace cube::ir
