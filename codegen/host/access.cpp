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

void PlaneAccess::for_live_units(llvm::function_ref<void(IrValue, IrValue)> move, IrValue staged) {
  for_each_live(ir_, mask_, [&](IrValue unit) {
    IrValue memory = address(unit);
    move(memory, ir_.CreatePtrAdd(staged, ir_.CreateMul(unit, ir_.getInt64(unit_bytes()))));
  });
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

IrValues PlaneAccess::load() {
  IrValue scalars = nullptr;
  if (mask_ == nullptr || place_.is_private) {
    scalars = load_all();
  } else {
    scalars = emit_branch(
        ir_, ir_.CreateAndReduce(mask_), [&] { return IrValues{load_all()}; },
        [&] { return IrValues{load_live()}; })[0];
  }
  if (shape_.width == 1) return {scalars};
  IrValues registers;
  for (unsigned lane = 0; lane < shape_.width; ++lane) {
    registers.push_back(
        ir_.CreateShuffleVector(scalars, llvm::createStrideMask(lane, shape_.width, shape_.units)));
  }
  return registers;
}

void PlaneAccess::store(ArrayRef<IrValue> registers) {
  IrValue scalars = registers[0];
  if (shape_.width > 1) {
    scalars = ir_.CreateShuffleVector(llvm::concatenateVectors(ir_, registers),
                                      llvm::createInterleaveMask(shape_.units, shape_.width));
  }
  if (mask_ == nullptr) {
    store_all(scalars);
  } else if (place_.is_private && shape_.width == 1) {
    store_all(ir_.CreateSelect(mask_, scalars, load_all()));
  } else {
    emit_branch(
        ir_, ir_.CreateAndReduce(mask_),
        [&] {
          store_all(scalars);
          return IrValues();
        },
        [&] {
          store_live(scalars);
          return IrValues();
        });
  }
}

} // namespace cube::ir
