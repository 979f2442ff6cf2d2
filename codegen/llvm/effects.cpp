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
                    IrValue expected, std::optional<StringRef> scope, bool adder_flushes) {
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
  const auto in_hardware = [&]() -> IrValues {
    if (change != Change::FSub)
      return {ir.CreateAtomicRMW(change, address, value, align, relaxed, seen_by)};
    return {
        ir.CreateAtomicRMW(Change::FAdd, address, ir.CreateFNeg(value), align, relaxed, seen_by)};
  };
  // What changes nothing is only a load, so units that add zero do not hold each other up.
  const auto by_exchange = [&] {
    return emit_loop(ir, {load()}, [&](IrValues& old) {
      IrValue next = changed(ir, op, old[0], value, nullptr);
      const IrValues outcome = emit_branch(
          ir, ir.CreateICmpEQ(ir.CreateBitCast(next, bits), ir.CreateBitCast(old[0], bits)),
          [&] { return IrValues{old[0], ir.getTrue()}; },
          [&] {
            const auto [found, done] = exchange(old[0], next);
            return IrValues{found, done};
          });
      old[0] = outcome[0];
      return ir.CreateNot(outcome[1]);
    });
  };
  // LLVM's own fmin and fmax leave signed zeros open.
  if (change == Change::FMin || change == Change::FMax) return by_exchange()[0];
  if (!adder_flushes || !type->isFloatTy() || (change != Change::FAdd && change != Change::FSub))
    return in_hardware()[0];
  // Beside an addend this large a subnormal is lost in rounding, and no sum is one.
  IrValue is_large = ir.CreateFCmpUGE(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value),
                                      llvm::ConstantFP::get(type, 0x1p-100));
  return emit_likely(ir, is_large, in_hardware, by_exchange)[0];
}

llvm::GlobalVariable* declare_table(llvm::Module& module, TableOp op, unsigned space) {
  llvm::Constant* bytes = llvm::ConstantDataArray::get(module.getContext(), op.getBytes());
  auto* table = new llvm::GlobalVariable(module, bytes->getType(), /*isConstant=*/true,
                                         llvm::GlobalValue::PrivateLinkage, bytes, "table", nullptr,
                                         llvm::GlobalValue::NotThreadLocal, space);
  table->setAlignment(llvm::Align(op.getType().getAlignment()));
  table->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
  return table;
}

llvm::GlobalVariable* spare_bytes(llvm::Module& module, StringRef name, unsigned space) {
  constexpr unsigned widest_access = 64;
  auto* type = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), widest_access);
  return module.getOrInsertGlobal(name, type, [&] {
    auto* bytes = new llvm::GlobalVariable(module, type, /*isConstant=*/false,
                                           llvm::GlobalValue::InternalLinkage,
                                           llvm::Constant::getNullValue(type), name, nullptr,
                                           llvm::GlobalValue::NotThreadLocal, space);
    bytes->setAlignment(llvm::Align(widest_access));
    return bytes;
  });
}

llvm::Function* define_function(llvm::IRBuilder<>& ir, ArrayRef<IrValue> arguments,
                                ArrayRef<llvm::Type*> results,
                                llvm::function_ref<IrValues(IrValues)> body) {
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  auto* given = llvm::StructType::get(ir.getContext(), results);
  auto* type = llvm::FunctionType::get(
      results.empty() ? ir.getVoidTy() : given,
      llvm::map_to_vector(arguments, [](IrValue x) { return x->getType(); }), false);
  auto* function =
      llvm::Function::Create(type, llvm::Function::InternalLinkage, "function", module);
  function->addFnAttr(llvm::Attribute::NoInline);
  function->addFnAttr(llvm::Attribute::NoUnwind);

  const llvm::IRBuilder<>::InsertPointGuard guard(ir);
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "entry", function));
  ir.SetCurrentDebugLocation({});
  const IrValues values =
      body(llvm::to_vector_of<IrValue, 4>(llvm::make_pointer_range(function->args())));
  results.empty() ? ir.CreateRetVoid()
                  : ir.CreateAggregateRet(values.data(), static_cast<unsigned>(values.size()));
  return function;
}

IrValues emit_call(llvm::IRBuilder<>& ir, llvm::Function* function, ArrayRef<IrValue> arguments) {
  IrValue given = ir.CreateCall(function, arguments);
  IrValues results;
  for (unsigned i = 0; i < given->getType()->getNumContainedTypes(); ++i)
    results.push_back(ir.CreateExtractValue(given, i));
  return results;
}

llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

} // namespace cube::ir
