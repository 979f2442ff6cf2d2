#include "codegen/host/access.hpp"
#include "codegen/llvm/effects.hpp"

#include <llvm/Analysis/VectorUtils.h>

namespace cube::ir {

uint64_t PlaneAccess::unit_bytes() const {
  return uint64_t{shape_.scalar->getScalarSizeInBits()} / 8 * shape_.width;
}

bool PlaneAccess::is_adjacent() const {
  return place_.stride == static_cast<int64_t>(unit_bytes());
}

bool PlaneAccess::has_masked_move() const {
  return is_adjacent() && shape_.width == 1 && unit_bytes() >= 4;
}

llvm::FixedVectorType* PlaneAccess::vector_of(unsigned scalars) const {
  return llvm::FixedVectorType::get(shape_.scalar, scalars);
}

IrValue PlaneAccess::address(IrValue unit) {
  llvm::Type* wide = ir_.getInt64Ty();
  // A constant unit means that all are live. Their offsets are then within the memory, so no
  // distance has wrapped.
  if (place_.rows && llvm::isa<llvm::Constant>(unit)) {
    IrValue first = ir_.CreatePtrAdd(place_.base, ir_.CreateSExt(place_.rows->first, wide));
    return ir_.CreatePtrAdd(
        first, ir_.CreateSExt(ir_.CreateExtractElement(place_.rows->distances, unit), wide));
  }
  if (!place_.stride) {
    return ir_.CreatePtrAdd(place_.base,
                            ir_.CreateSExt(ir_.CreateExtractElement(place_.offset, unit), wide));
  }
  IrValue step = ir_.CreateMul(unit, llvm::ConstantInt::getSigned(wide, *place_.stride));
  if (llvm::isa<llvm::Constant>(unit)) {
    // An idle first unit may lie a little before the memory, so its offset is widened as signed.
    return ir_.CreatePtrAdd(ir_.CreatePtrAdd(place_.base, ir_.CreateSExt(place_.offset, wide)),
                            step);
  }
  IrValue offset = ir_.CreateAdd(place_.offset, ir_.CreateTrunc(step, place_.offset->getType()));
  return ir_.CreatePtrAdd(place_.base, ir_.CreateSExt(offset, wide));
}

void for_each_live(llvm::IRBuilder<>& ir, IrValue mask, llvm::function_ref<void(IrValue)> visit) {
  const unsigned units = llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
  IrValue live = ir.CreateZExt(ir.CreateBitCast(mask, ir.getIntNTy(units)), ir.getInt64Ty());
  emit_guarded(ir, ir.CreateIsNotNull(live), [&] {
    emit_loop(ir, {live}, [&](IrValues& left) {
      visit(ir.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left[0], ir.getTrue()));
      left[0] = ir.CreateAnd(left[0], ir.CreateSub(left[0], ir.getInt64(1)));
      return ir.CreateIsNotNull(left[0]);
    });
    return IrValues();
  });
}

void emit_prefetch(llvm::IRBuilder<>& ir, IrValue address, bool is_far) {
  // The constants say: to read, how near to keep it, and data.
  ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {address->getType()},
                     {address, ir.getInt32(0), ir.getInt32(is_far ? 2 : 3), ir.getInt32(1)});
}

void PlaneAccess::for_live_units(llvm::function_ref<void(IrValue, IrValue)> move, IrValue staged) {
  for_each_live(ir_, mask_, [&](IrValue unit) {
    IrValue memory = address(unit);
    move(memory, ir_.CreatePtrAdd(staged, ir_.CreateMul(unit, ir_.getInt64(unit_bytes()))));
  });
}

void PlaneAccess::prefetch() {
  constexpr uint64_t line = 64;
  IrValue start = address(ir_.getInt64(0));
  for (uint64_t byte = 0; byte < unit_bytes() * shape_.units; byte += line)
    emit_prefetch(ir_, ir_.CreatePtrAdd(start, ir_.getInt64(place_.ahead + byte)),
                  /*is_far=*/false);
}

IrValue PlaneAccess::load_all() {
  llvm::FixedVectorType* whole = vector_of(shape_.units * shape_.width);
  if (is_adjacent()) return ir_.CreateAlignedLoad(whole, address(ir_.getInt64(0)), shape_.align);
  llvm::Type* each = shape_.width == 1 ? shape_.scalar : vector_of(shape_.width);
  IrValues loaded;
  for (unsigned unit = 0; unit < shape_.units; ++unit) {
    loaded.push_back(ir_.CreateAlignedLoad(each, address(ir_.getInt64(unit)), shape_.align));
  }
  if (shape_.width > 1) return llvm::concatenateVectors(ir_, loaded);
  IrValue result = llvm::PoisonValue::get(whole);
  for (auto [unit, value] : llvm::enumerate(loaded))
    result = ir_.CreateInsertElement(result, value, unit);
  return result;
}

IrValue PlaneAccess::load_live() {
  llvm::FixedVectorType* whole = vector_of(shape_.units * shape_.width);
  IrValue zeros = llvm::Constant::getNullValue(whole);
  if (has_masked_move()) {
    return ir_.CreateMaskedLoad(whole, address(ir_.getInt64(0)), shape_.align, mask_, zeros);
  }
  IrValue staged = stack_slot(ir_, whole);
  ir_.CreateStore(zeros, staged);
  for_live_units(
      [&](IrValue memory, IrValue slot) { ir_.CreateMemCpy(slot, {}, memory, {}, unit_bytes()); },
      staged);
  return ir_.CreateLoad(whole, staged);
}

void PlaneAccess::store_all(IrValue scalars) {
  if (is_adjacent()) {
    ir_.CreateAlignedStore(scalars, address(ir_.getInt64(0)), shape_.align);
    return;
  }
  for (unsigned unit = 0; unit < shape_.units; ++unit) {
    IrValue part =
        shape_.width == 1
            ? ir_.CreateExtractElement(scalars, unit)
            : ir_.CreateShuffleVector(
                  scalars, llvm::createSequentialMask(unit * shape_.width, shape_.width, 0));
    ir_.CreateAlignedStore(part, address(ir_.getInt64(unit)), shape_.align);
  }
}

void PlaneAccess::store_live(IrValue scalars) {
  if (has_masked_move()) {
    ir_.CreateMaskedStore(scalars, address(ir_.getInt64(0)), shape_.align, mask_);
    return;
  }
  IrValue staged = stack_slot(ir_, scalars->getType());
  ir_.CreateStore(scalars, staged);
  for_live_units(
      [&](IrValue memory, IrValue slot) { ir_.CreateMemCpy(memory, {}, slot, {}, unit_bytes()); },
      staged);
}

IrValue PlaneAccess::move_apart(IrValue scalars) {
  llvm::Type* bits = ir_.getIntNTy(shape_.units);
  IrValues arguments{place_.base, place_.offset,
                     mask_ != nullptr ? ir_.CreateBitCast(mask_, bits)
                                      : llvm::Constant::getAllOnesValue(bits)};
  if (scalars != nullptr) arguments.push_back(scalars);
  llvm::Type* whole = vector_of(shape_.units * shape_.width);
  auto* type = llvm::FunctionType::get(
      scalars != nullptr ? ir_.getVoidTy() : whole,
      llvm::map_to_vector(arguments, [](IrValue x) { return x->getType(); }), false);
  std::string name;
  llvm::raw_string_ostream(name) << "move " << *type << ' ' << place_.stride.value_or(0) << ' '
                                 << shape_.align.value();
  llvm::Function* caller = ir_.GetInsertBlock()->getParent();
  llvm::Function* callee = caller->getParent()->getFunction(name);
  if (callee == nullptr) {
    callee =
        llvm::Function::Create(type, llvm::Function::PrivateLinkage, name, caller->getParent());
    callee->addFnAttrs(llvm::AttrBuilder(ir_.getContext(), caller->getAttributes().getFnAttrs()));
    callee->addFnAttr(llvm::Attribute::NoInline);
    llvm::IRBuilder<> ir(llvm::BasicBlock::Create(ir_.getContext(), "entry", callee));
    PlaneAccess inside(ir, shape_, {callee->getArg(0), callee->getArg(1), place_.stride},
                       ir.CreateBitCast(callee->getArg(2),
                                        llvm::FixedVectorType::get(ir.getInt1Ty(), shape_.units)));
    if (scalars != nullptr) inside.store(inside.split(callee->getArg(3)));
    scalars != nullptr ? ir.CreateRetVoid() : ir.CreateRet(inside.joined(inside.load()));
  }
  return ir_.CreateCall(callee, arguments);
}

bool PlaneAccess::has_quads() const {
  return shape_.scalar->getScalarSizeInBits() == 32 && shape_.width % 4 == 0;
}

IrValues PlaneAccess::transposed(ArrayRef<IrValue> four) {
  const auto mix = [&](IrValue a, IrValue b, std::array<unsigned, 4> picks) {
    SmallVector<int> mask;
    for (unsigned i = 0; i < shape_.units; ++i) {
      const unsigned pick = picks.at(i % 4);
      mask.push_back(static_cast<int>(i / 4 * 4 + pick % 4 + pick / 4 * shape_.units));
    }
    return ir_.CreateShuffleVector(a, b, mask);
  };
  IrValues result;
  for (const unsigned half : {0U, 2U}) {
    IrValue upper = mix(four[0], four[1], {half, half + 4, half + 1, half + 5});
    IrValue lower = mix(four[2], four[3], {half, half + 4, half + 1, half + 5});
    result.append({mix(upper, lower, {0, 1, 4, 5}), mix(upper, lower, {2, 3, 6, 7})});
  }
  return result;
}

IrValues PlaneAccess::load_quads() {
  // Four units are read to their ends at a time, as the lines of more may evict each other.
  IrValues rows(shape_.width);
  for (unsigned row = 0; row < 4; ++row) {
    for (unsigned lane = 0; lane < shape_.width; lane += 4) {
      IrValues quads;
      for (unsigned unit = row; unit < shape_.units; unit += 4)
        quads.push_back(ir_.CreateAlignedLoad(
            vector_of(4), ir_.CreateConstGEP1_32(shape_.scalar, address(ir_.getInt64(unit)), lane),
            shape_.align));
      rows[lane + row] = quads.size() == 1 ? quads[0] : llvm::concatenateVectors(ir_, quads);
    }
  }
  IrValues registers;
  for (unsigned lane = 0; lane < shape_.width; lane += 4)
    registers.append(transposed(ArrayRef(rows).slice(lane, 4)));
  return registers;
}

void PlaneAccess::store_quads(ArrayRef<IrValue> registers) {
  IrValues rows;
  for (unsigned lane = 0; lane < shape_.width; lane += 4)
    rows.append(transposed(registers.slice(lane, 4)));
  for (unsigned unit = 0; unit < shape_.units; ++unit) {
    for (unsigned lane = 0; lane < shape_.width; lane += 4)
      ir_.CreateAlignedStore(
          ir_.CreateShuffleVector(rows[lane + unit % 4],
                                  llvm::createSequentialMask(unit / 4 * 4, 4, 0)),
          ir_.CreateConstGEP1_32(shape_.scalar, address(ir_.getInt64(unit)), lane), shape_.align);
  }
}

IrValues PlaneAccess::split(IrValue scalars) {
  if (shape_.width == 1) return {scalars};
  IrValues registers;
  for (unsigned lane = 0; lane < shape_.width; ++lane) {
    registers.push_back(
        ir_.CreateShuffleVector(scalars, llvm::createStrideMask(lane, shape_.width, shape_.units)));
  }
  return registers;
}

IrValue PlaneAccess::joined(ArrayRef<IrValue> registers) {
  if (shape_.width == 1) return registers[0];
  return ir_.CreateShuffleVector(llvm::concatenateVectors(ir_, registers),
                                 llvm::createInterleaveMask(shape_.units, shape_.width));
}

IrValues PlaneAccess::load() {
  const auto all = [&] {
    if (place_.ahead != 0 && is_adjacent()) prefetch();
    return has_quads() ? load_quads() : split(load_all());
  };
  const bool moves_all = mask_ == nullptr || place_.is_private;
  if (moves_all && (is_adjacent() || !place_.is_compact)) return all();
  if (place_.is_compact) return split(has_masked_move() ? load_live() : move_apart(nullptr));
  return emit_branch(ir_, ir_.CreateAndReduce(mask_), all, [&] { return split(load_live()); });
}

void PlaneAccess::store(ArrayRef<IrValue> registers) {
  const auto all = [&] {
    has_quads() ? store_quads(registers) : store_all(joined(registers));
    return IrValues();
  };
  const auto live = [&] {
    place_.is_compact && !has_masked_move() ? (void)move_apart(joined(registers))
                                            : store_live(joined(registers));
    return IrValues();
  };
  if (mask_ == nullptr && (is_adjacent() || !place_.is_compact)) {
    all();
  } else if (mask_ != nullptr && place_.is_private && shape_.width == 1) {
    store_all(ir_.CreateSelect(mask_, registers[0], load_all()));
  } else {
    place_.is_compact ? live() : emit_branch(ir_, ir_.CreateAndReduce(mask_), all, live);
  }
}

} // namespace cube::ir
