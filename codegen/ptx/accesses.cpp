#include "codegen/ptx/accesses.hpp"
#include "codegen/ptx/assembly.hpp"
#include "passes/linear.hpp"

#include <llvm/IR/ConstantRange.h>

namespace cube::ir {
namespace {

/// Whether it is a few steps from a load of global memory in this block.
bool is_loaded_in(Block* block, Value value, int steps = 4) { // NOLINT(misc-no-recursion)
  Operation* op = value.getDefiningOp();
  if (op == nullptr || op->getBlock() != block || steps == 0) return false;
  if (auto load = dyn_cast<LoadOp>(op))
    return load.getMemory().getType().getSpace() == Space::global;
  bool is_loaded = false;
  for (const Value operand : op->getOperands())
    is_loaded |= is_loaded_in(block, operand, steps - 1);
  return is_loaded;
}

} // namespace

Offset split_offset(KernelOp kernel, Value offset) {
  const auto [rest, displacement] = split_displacement(offset);
  Offset whole{{rest}, 1, displacement};
  if (kernel.getIndexBits() != 32 || !rest.getType().isInteger(64)) return whole;

  // `scale_offsets` made this. Its index is far from wrapping, and so is that less a small
  // constant.
  auto product = rest.getDefiningOp<arith::MulIOp>();
  auto cast = product ? product.getLhs().getDefiningOp<CastOp>() : CastOp();
  const auto scale = cast ? constant_of(product.getRhs()) : std::nullopt;
  if (!scale) return whole;
  auto [index, added] = split_constant(cast.getValue());
  SmallVector<Value, 2> terms{index};
  // Unrolling leaves the constant in one term of a sum.
  if (auto sum = index.getDefiningOp<arith::AddIOp>()) {
    const auto [left, in_left] = split_constant(sum.getLhs());
    const auto [right, in_right] = split_constant(sum.getRhs());
    terms = {left, right};
    added += in_left + in_right;
  }
  return {terms, scale->getZExtValue(),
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

bool suits_sink(AtomicOp atomic) {
  return atomic.getGuard() && atomic.getValue() && atomic->use_empty() &&
         atomic.getMemory().getType().getSpace() == Space::global &&
         is_loaded_in(atomic->getBlock(), atomic.getGuard()) &&
         is_loaded_in(atomic->getBlock(), atomic.getValue());
}

// The instruction takes whole runs of 16 bytes, so the ends are left out.
void emit_prefetch(llvm::IRBuilder<>& ir, IrValue address, IrValue bytes) {
  IrValue first = ir.CreatePtrToInt(address, ir.getInt64Ty());
  IrValue skipped = ir.CreateAnd(ir.CreateNeg(first), 15);
  IrValue rest = ir.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, bytes,
                                          ir.CreateTrunc(skipped, ir.getInt32Ty()));
  Assembly ptx(ir);
  const std::string start = ptx.name(ir.CreateAdd(first, skipped));
  ptx.emit("{ .reg .pred some; setp.ne.u32 some, $1, 0; @some cp.async.bulk.prefetch.L2.global [" +
           start + "], " + ptx.name(ir.CreateAnd(rest, ~15U)) + "; }");
}

} // namespace cube::ir
