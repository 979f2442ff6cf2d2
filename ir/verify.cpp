// The rules of the dialect that TableGen's constraints cannot state.

#include "ir/dialect.hpp"

namespace cube::ir {

using mlir::success;

namespace {

constexpr int64_t most_units = 1 << 16;

bool has_fixed_size(Type type) { return !element_of(type).isIndex() && lane_bits(type) > 1; }

LogicalResult verify_access(Operation* op, Type type, unsigned align) {
  if (!has_fixed_size(type)) return op->emitOpError("cannot keep ") << type << " in memory";
  if (!llvm::isPowerOf2_32(align))
    return op->emitOpError("needs an alignment that is a power of 2");
  return success();
}

} // namespace

LogicalResult MemoryType::verify(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                                 Space /*space*/, unsigned alignment) {
  if (llvm::isPowerOf2_32(alignment)) return success();
  return emitError() << "memory needs an alignment that is a power of 2";
}

LogicalResult KernelOp::verifyRegions() {
  const ArrayRef<int32_t> dim = getCubeDim();
  if (dim.size() != 3 || llvm::any_of(dim, [](int32_t n) { return n < 1 || n > most_units; }) ||
      int64_t{dim[0]} * dim[1] * dim[2] > most_units) {
    return emitOpError("needs a cube_dim of three positive extents and at most ")
           << most_units << " units";
  }
  if (const auto sides = getCluster();
      sides &&
      (sides->size() != 3 || llvm::any_of(*sides, [](int32_t n) { return n < 1 || n > 8; })))
    return emitOpError("needs a cluster of three sides from 1 to 8");
  if (getIndexBits() != 32 && getIndexBits() != 64) {
    return emitOpError("needs index_bits of 32 or 64");
  }
  for (const int32_t number : getTensorMaps().value_or(ArrayRef<int32_t>())) {
    const auto argument = static_cast<unsigned>(number);
    if (argument >= getBody()->getNumArguments() ||
        !getBody()->getArgument(argument).getType().isInteger(64))
      return emitOpError("needs an i64 argument for each tensor map");
  }
  for (const Type type : getBody()->getArgumentTypes()) {
    const auto memory = dyn_cast<MemoryType>(type);
    if (memory ? memory.getSpace() != Space::global : !type.isIntOrIndexOrFloat()) {
      return emitOpError("takes scalars and global memory, not ") << type;
    }
  }
  return success();
}

LogicalResult ArrayOp::verify() {
  if (getType().getSpace() != Space::local) return emitOpError("makes local memory");
  return success();
}

LogicalResult SharedOp::verify() {
  if (getType().getSpace() != Space::shared) return emitOpError("makes shared memory");
  return success();
}

LogicalResult TableOp::verify() {
  if (getType().getSpace() != Space::constant) return emitOpError("makes constant memory");
  return success();
}

LogicalResult AtomicOp::verify() {
  if (!llvm::is_contained({Space::global, Space::shared}, getMemory().getType().getSpace()))
    return emitOpError("needs global or shared memory");
  if ((getUpdate() == Update::compare_exchange) !=
      (getExpected() && getExpected().getType() == getType())) {
    return emitOpError("expects a value of its type for compare_exchange alone");
  }
  if (is_float(getType()) && getUpdate() >= Update::bit_and)
    return emitOpError("needs integers for bit operations");
  return success();
}

LogicalResult PlaneReduceOp::verify() {
  if (getCombiner() > Combiner::max || lane_bits(getType()) == 1)
    return emitOpError("combines numbers; vote with cube.ballot");
  return success();
}

LogicalResult EncodeOp::verify() {
  if (!element_of(getType()).isInteger(8) || width_of(getType()) != width_of(getValue())) {
    return emitOpError("gives one i8 for each lane");
  }
  return success();
}

LogicalResult DecodeOp::verify() {
  if (!element_of(getValue()).isInteger(8) || !element_of(getType()).isF32() ||
      width_of(getType()) != width_of(getValue())) {
    return emitOpError("gives one f32 for each i8");
  }
  return success();
}

LogicalResult BuiltinOp::verify() {
  const Builtin function = getFunction();
  const bool on_words = function == Builtin::dot4 || function == Builtin::byte_permute;
  const bool unary = function == Builtin::tgamma || function == Builtin::lgamma ||
                     function == Builtin::reverse_bits;
  const size_t operands = size_t{2} + (on_words ? 1 : 0) - (unary ? 1 : 0);
  if (getValues().size() != operands) return emitOpError("needs ") << operands << " operands";
  if (is_float(getType()) != (function <= Builtin::div_exact) ||
      (on_words && !element_of(getType()).isInteger(32))) {
    return emitOpError("is not for ") << getType();
  }
  return success();
}

LogicalResult LoadOp::verify() { return verify_access(*this, getType(), getAlign()); }

LogicalResult StoreOp::verify() {
  if (getMemory().getType().getSpace() == Space::constant)
    return emitOpError("cannot write constant memory");
  if (getAsync() && getMemory().getType().getSpace() != Space::shared)
    return emitOpError("is async only to shared memory");
  return verify_access(*this, getValue().getType(), getAlign());
}

LogicalResult LoopOp::verifyRegions() {
  SmallVector<Type> expected(getInits().getTypes());
  if (!llvm::equal(expected, getResultTypes())) {
    return emitOpError("needs one result for each carried value");
  }
  if (getBody()->empty() || !isa<NextOp>(getBody()->back())) {
    return emitOpError("must end in cube.next");
  }
  if (!llvm::equal(expected, next().getValues().getTypes())) {
    return next().emitOpError("must pass on the types that its loop carries");
  }
  if (getIsFunction() && (has_range() || !is_constant(next().getGo(), 0)))
    return emitOpError("must run once to be a function");
  if (has_range()) {
    if (getRange().size() != 3 || !llvm::all_equal(getRange().getTypes())) {
      return emitOpError("needs a begin, an end and a step of one type");
    }
    expected.insert(expected.begin(), first().getType());
  } else if (getDown() || getUnroll()) {
    return emitOpError("needs a range to count down or to unroll");
  }
  if (!llvm::equal(expected, getBody()->getArgumentTypes())) {
    return emitOpError("needs block arguments for its counter and its carried values");
  }
  return success();
}

LogicalResult ExitOp::verify() {
  if (getKind() == Exit::kernel) return success();
  auto loop = (*this)->getParentOfType<LoopOp>();
  if (getKind() != Exit::function)
    return loop && !loop.getIsFunction() ? success() : emitOpError("is not inside a loop");
  while (loop && !loop.getIsFunction()) loop = loop->getParentOfType<LoopOp>();
  return loop ? success() : emitOpError("is not inside a function");
}

LogicalResult CallOp::verify() {
  FunctionOp callee = (*this)->getParentOfType<KernelOp>() ? function() : nullptr;
  if (!callee || callee.getRegion().empty() || !callee.getBody()->mightHaveTerminator())
    return emitOpError("names no function of its kernel");
  if (!llvm::equal(getOperandTypes(), callee.getBody()->getArgumentTypes()) ||
      !llvm::equal(getResultTypes(), callee.getBody()->getTerminator()->getOperandTypes()))
    return emitOpError("needs the types of its function");
  return success();
}

LogicalResult CastOp::verify() {
  if (width_of(getValue()) != width_of(getType())) return emitOpError("cannot change the width");
  if (lane_bits(getType()) == 1) return emitOpError("cannot give i1; compare with zero");
  return success();
}

LogicalResult BitcastOp::verify() {
  const Type from = getValue().getType();
  if (!has_fixed_size(from) || !has_fixed_size(getType()) ||
      bytes_of(from) != bytes_of(getType())) {
    return emitOpError("needs two types of the same size in bytes");
  }
  return success();
}

LogicalResult ConcatOp::verify() {
  unsigned lanes = 0;
  for (const Value part : getParts()) {
    if (element_of(part) != element_of(getType())) return emitOpError("mixes element types");
    lanes += width_of(part);
  }
  if (lanes != width_of(getType())) return emitOpError("is given ") << lanes << " lanes";
  return success();
}

LogicalResult ExtractOp::verify() {
  if (element_of(getVector()) != element_of(getType())) return emitOpError("mixes element types");
  if (uint64_t{getStart()} + width_of(getType()) > width_of(getVector())) {
    return emitOpError("reaches past the last lane");
  }
  return success();
}

LogicalResult ReduceOp::verify() {
  const bool logical = getCombiner() == Combiner::all || getCombiner() == Combiner::any;
  if (logical != (lane_bits(getType()) == 1)) {
    return emitOpError("combines i1 with all or any, and numbers with the others");
  }
  return success();
}

} // namespace cube::ir
