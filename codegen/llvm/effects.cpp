#include "codegen/llvm/effects.hpp"

#include <llvm/Transforms/Utils/LowerAtomic.h>

namespace cube::ir {
namespace {

using Change = llvm::AtomicRMWInst;

Change::BinOp change_for(AtomicOp op) {
  const auto by_type = [&](Change::BinOp real, Change::BinOp if_signed, Change::BinOp if_unsigned) {
    if (is_float(op.getType())) return real;
    return op.getIsSigned() ? if_signed : if_unsigned;
  };
  switch (op.getUpdate()) {
  case Update::add: return by_type(Change::FAdd, Change::Add, Change::Add);
  case Update::sub: return by_type(Change::FSub, Change::Sub, Change::Sub);
  case Update::min: return by_type(Change::FMin, Change::Min, Change::UMin);
  case Update::max: return by_type(Change::FMax, Change::Max, Change::UMax);
  case Update::bit_and: return Change::And;
  case Update::bit_or: return Change::Or;
  case Update::bit_xor: return Change::Xor;
  default: return Change::Xchg;
  }
}

/// The new value, computed from the old one.
IrValue changed(llvm::IRBuilder<>& ir, AtomicOp op, IrValue old, IrValue value, IrValue expected) {
  if (op.getUpdate() == Update::compare_exchange) {
    llvm::Type* bits = ir.getIntNTy(lane_bits(op.getType()));
    return ir.CreateSelect(
        ir.CreateICmpEQ(ir.CreateBitCast(old, bits), ir.CreateBitCast(expected, bits)), value, old);
  }
  const Change::BinOp change = change_for(op);
  if (change == Change::FMin || change == Change::FMax)
    return emit_extreme(ir, change == Change::FMin, old, value);
  return llvm::buildAtomicRMWValue(change, ir, old, value);
}

} // namespace

IrValue emit_atomic(llvm::IRBuilder<>& ir, AtomicOp op, IrValue address, IrValue value,
                    IrValue expected, std::optional<StringRef> scope) {
  constexpr auto relaxed = llvm::AtomicOrdering::Monotonic;
  llvm::Type* type = value->getType();
  llvm::Type* bits = ir.getIntNTy(lane_bits(op.getType()));
  const llvm::Align align(bytes_of(op.getType()));
  if (!scope) {
    IrValue old = ir.CreateAlignedLoad(type, address, align);
    if (op.getUpdate() != Update::load)
      ir.CreateAlignedStore(changed(ir, op, old, value, expected), address, align);
    return old;
  }

  const llvm::SyncScope::ID seen_by = ir.getContext().getOrInsertSyncScopeID(*scope);
  const auto load = [&] {
    llvm::LoadInst* loaded = ir.CreateAlignedLoad(type, address, align);
    loaded->setAtomic(relaxed, seen_by);
    return loaded;
  };
  const auto exchange = [&](IrValue from, IrValue to) {
    IrValue pair =
        ir.CreateAtomicCmpXchg(address, ir.CreateBitCast(from, bits), ir.CreateBitCast(to, bits),
                               align, relaxed, relaxed, seen_by);
    return std::pair(ir.CreateBitCast(ir.CreateExtractValue(pair, 0), type),
                     ir.CreateExtractValue(pair, 1));
  };
  if (op.getUpdate() == Update::load) return load();
  if (op.getUpdate() == Update::compare_exchange) return exchange(expected, value).first;
  if (op.getUpdate() == Update::store) {
    ir.CreateAlignedStore(value, address, align)->setAtomic(relaxed, seen_by);
    return value;
  }
  const Change::BinOp change = change_for(op);
  if (change == Change::FSub)
    return ir.CreateAtomicRMW(Change::FAdd, address, ir.CreateFNeg(value), align, relaxed, seen_by);
  if (change != Change::FMin && change != Change::FMax)
    return ir.CreateAtomicRMW(change, address, value, align, relaxed, seen_by);
  // LLVM's own fmin and fmax leave signed zeros open.
  return emit_loop(ir, {load()}, [&](IrValues& old) {
    const auto [found, done] = exchange(old[0], changed(ir, op, old[0], value, nullptr));
    old[0] = found;
    return ir.CreateNot(done);
  })[0];
}

llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

} // namespace cube::ir
