#include "codegen/spirv/operations.hpp"
#include "ir/errors.hpp"
#include "passes/library/soft_float.hpp"

namespace cube::ir {
namespace {

/// The instruction that does an operation on its own; empty if there is none.
StringRef instruction_for(Operation* op) {
  // clang-format off
  static const llvm::StringMap<StringRef> on_numbers{
      {"addi", "IAdd"}, {"subi", "ISub"}, {"muli", "IMul"}, {"divsi", "SDiv"}, {"divui", "UDiv"},
      {"remui", "UMod"}, {"andi", "BitwiseAnd"}, {"ori", "BitwiseOr"}, {"xori", "BitwiseXor"},
      {"shli", "ShiftLeftLogical"}, {"shrsi", "ShiftRightArithmetic"},
      {"shrui", "ShiftRightLogical"}, {"minsi", "GL.SMin"}, {"minui", "GL.UMin"},
      {"maxsi", "GL.SMax"}, {"maxui", "GL.UMax"}, {"ctpop", "BitCount"}, {"select", "Select"},
      {"builtin", "BitReverse"},
      {"addf", "FAdd"}, {"subf", "FSub"}, {"mulf", "FMul"}, {"divf", "FDiv"}, {"negf", "FNegate"},
      {"fma", "GL.Fma"}, {"absf", "GL.FAbs"}, {"floor", "GL.Floor"}, {"ceil", "GL.Ceil"},
      {"roundeven", "GL.RoundEven"}, {"sqrt", "GL.Sqrt"}, {"rsqrt", "GL.InverseSqrt"},
      {"exp", "GL.Exp"}, {"exp2", "GL.Exp2"}, {"log", "GL.Log"}, {"log2", "GL.Log2"},
      {"sin", "GL.Sin"}, {"cos", "GL.Cos"}, {"tan", "GL.Tan"}};
  static const llvm::StringMap<StringRef> on_booleans{
      {"andi", "LogicalAnd"}, {"ori", "LogicalOr"}, {"xori", "LogicalNotEqual"},
      {"select", "Select"}};
  // In the order of upstream's predicates.
  constexpr auto integer_comparisons = std::to_array<StringRef>({
      "IEqual", "INotEqual", "SLessThan", "SLessThanEqual", "SGreaterThan", "SGreaterThanEqual",
      "ULessThan", "ULessThanEqual", "UGreaterThan", "UGreaterThanEqual"});
  constexpr auto float_comparisons = std::to_array<StringRef>({
      "", "FOrdEqual", "FOrdGreaterThan", "FOrdGreaterThanEqual", "FOrdLessThan",
      "FOrdLessThanEqual", "FOrdNotEqual", "", "FUnordEqual", "FUnordGreaterThan",
      "FUnordGreaterThanEqual", "FUnordLessThan", "FUnordLessThanEqual", "FUnordNotEqual", "", ""});
  // clang-format on
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return integer_comparisons.at(static_cast<size_t>(compare.getPredicate()));
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return float_comparisons.at(static_cast<size_t>(compare.getPredicate()));
  const bool is_logic = lane_bits(op->getResult(0).getType()) == 1;
  return (is_logic ? on_booleans : on_numbers).lookup(op->getName().stripDialect());
}

} // namespace

Type SpirvOperations::held(Type type, Operation* user) {
  const unsigned bits = lane_bits(type);
  if (bits == 8 || bits == 16) return with_width(out_.getI32Type(), width_of(type));
  if (is_float(type) && bits == 64 && !target_.features.f64_arithmetic) {
    throw Error(located(user, "f64 needs the feature f64_arithmetic, which " + target_.name +
                                  " lacks; use f32"));
  }
  if (is_float(type)) float_widths_.insert(static_cast<int32_t>(bits));
  return type;
}

void SpirvOperations::set_float_modes() {
  using spirv::Capability, spirv::ExecutionMode;
  for (const int32_t bits : float_widths_) {
    if (bits != 32) out_.need(bits == 16 ? Capability::Float16 : Capability::Float64);
    out_.need(Capability::RoundingModeRTE);
    out_.execution_mode(ExecutionMode::RoundingModeRTE, bits);
    out_.need(Capability::SignedZeroInfNanPreserve);
    out_.execution_mode(ExecutionMode::SignedZeroInfNanPreserve, bits);
    if (bits == 16 || (bits == 32 ? target_.vulkan.subnormals_32 : target_.vulkan.subnormals_64)) {
      out_.need(Capability::DenormPreserve);
      out_.execution_mode(ExecutionMode::DenormPreserve, bits);
    }
  }
}

Value SpirvOperations::resized(Value value, Type to) {
  return value.getType() == to ? value : out_.op("UConvert", to, value);
}

Value SpirvOperations::hide(Value value) {
  const Type lane = out_.getIntegerType(lane_bits(value.getType()));
  const Type bits = with_width(lane, width_of(value));
  const auto as = [&](Value x, Type type) {
    return x.getType() == type ? x : out_.op("Bitcast", type, x);
  };
  Value zero = resized(zero_, lane);
  if (bits != lane) zero = out_.op("CompositeConstruct", bits, Values(width_of(bits), zero));
  Value hidden = as(value, bits);
  // A shift keeps the two halves of an i64 from being looked at apart.
  if (lane.isInteger(64)) hidden = out_.op("ShiftRightLogical", bits, {hidden, zero});
  // Mesa sees through a shifted zero, and through two exclusive ors.
  if (target_.vulkan.is_mesa_software)
    hidden = out_.op("IAdd", bits, {hidden, zero});
  else if (!lane.isInteger(64))
    hidden = out_.op("BitwiseXor", bits, {hidden, zero});
  return as(hidden, value.getType());
}

Value SpirvOperations::constant(arith::ConstantOp op, Type type) {
  if (type == op.getType()) return out_.constant(op.getValue());
  const auto widened = [&](mlir::Attribute lane) {
    const auto real = dyn_cast<mlir::FloatAttr>(lane);
    return out_.word(
        (real ? real.getValue().bitcastToAPInt() : llvm::cast<mlir::IntegerAttr>(lane).getValue())
            .getZExtValue());
  };
  const auto lanes = dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  if (!lanes) return widened(op.getValue());
  return out_.op("CompositeConstruct", type,
                 llvm::map_to_vector(lanes.getValues<mlir::Attribute>(), widened));
}

Value SpirvOperations::cast_integer(CastOp op, Value value, Type to) {
  const unsigned from_bits = lane_bits(op.getValue().getType());
  const unsigned to_bits = lane_bits(op.getType());
  if (from_bits == 1) {
    return out_.op(
        "Select", to,
        {value, out_.number(to, op.getIsSigned() ? ~uint64_t{0} : 1), out_.number(to, 0)});
  }
  if (to_bits < 32) {
    const Type word = with_width(out_.getI32Type(), width_of(to));
    Value mask = out_.number(word, llvm::maxUIntN(to_bits));
    // NVIDIA 580 mixes up the bytes of what it sees to be 16 bits from the middle of a word.
    if (to_bits == 16 && op.getValue().getDefiningOp<arith::ShRUIOp>()) mask = hide(mask);
    const Value low = out_.op("BitwiseAnd", word, {resized(value, word), mask});
    return to_bits == 1 ? out_.op("INotEqual", to, {low, out_.number(word, 0)}) : low;
  }
  if (!op.getIsSigned()) return resized(value, to);
  if (from_bits >= 32) return out_.op("SConvert", to, value);
  // NVIDIA 580 computes in 16 bits what it sees extended from there, and then fails to wrap.
  const Value spare = out_.number(to, 32 - from_bits);
  return out_.op("ShiftRightArithmetic", to,
                 {out_.op("ShiftLeftLogical", to, {value, hide(spare)}), spare});
}

/// To or from f32. An f16 lives only between its conversion and a cast of its bits.
Value SpirvOperations::cast_f16(Value value, Type to) {
  float_widths_.insert(16);
  const Type half = out_.getF16Type();
  const Type pair = with_width(half, 2);
  Values lanes;
  for (const unsigned index : llvm::seq(width_of(to))) {
    const Value x = width_of(to) == 1 ? value : out_.lane(value, index);
    if (is_float(to)) {
      lanes.push_back(
          out_.op("FConvert", element_of(to), out_.lane(out_.op("Bitcast", pair, x), 0)));
    } else {
      const Values both{out_.op("FConvert", half, x), out_.constant(out_.getZeroAttr(half))};
      lanes.push_back(
          out_.op("Bitcast", element_of(to), out_.op("CompositeConstruct", pair, both)));
    }
  }
  return lanes.size() == 1 ? lanes[0] : out_.op("CompositeConstruct", to, lanes);
}

Value SpirvOperations::cast(CastOp op, Value value, Type to) {
  const Type from = element_of(op.getValue());
  if (from.isF16() || element_of(op).isF16()) return cast_f16(value, to);
  const bool is_signed = op.getIsSigned();
  if (is_float(to) && is_float(from)) return out_.op("FConvert", to, value);
  if (is_float(to)) return out_.op(is_signed ? "ConvertSToF" : "ConvertUToF", to, value);
  if (is_float(from)) return out_.op(is_signed ? "ConvertFToS" : "ConvertFToU", to, value);
  return cast_integer(op, value, to);
}

Value SpirvOperations::rearrange(Operation* op, ValueRange x, Type type) {
  Values parts(x);
  if (isa<SplatOp>(op)) parts.assign(width_of(type), x[0]);
  if (auto extract = dyn_cast<ExtractOp>(op)) {
    parts.clear();
    for (const unsigned index : llvm::seq(width_of(type)))
      parts.push_back(out_.lane(x[0], extract.getStart() + index));
  }
  return width_of(type) == 1 ? parts[0] : out_.op("CompositeConstruct", type, parts);
}

Value SpirvOperations::emit(Operation* op, ValueRange x) {
  if (isa<InlinePtxOp>(op)) throw Error(located(op, "inline PTX needs an NVIDIA GPU through CUDA"));
  if (is_intrinsic(op) || isa<TileOp>(op))
    throw Error(located(op, "Vulkan lacks " + op->getName().getStringRef().str()));
  const Type type = held(op->getResult(0).getType(), op);
  if (auto known = dyn_cast<arith::ConstantOp>(op)) return constant(known, type);
  if (auto known = dyn_cast<CastOp>(op)) return cast(known, x[0], type);
  if (isa<ConcatOp, SplatOp, ExtractOp>(op)) return rearrange(op, x, type);
  if (isa<arith::BitcastOp>(op)) return x[0].getType() == type ? x[0] : out_.op("Bitcast", type, x);
  if (isa<math::CountLeadingZerosOp>(op))
    return out_.op("ISub", type, {out_.number(type, 31), out_.op("GL.FindUMsb", type, x)});

  if (auto function = dyn_cast<BuiltinOp>(op);
      function && function.getFunction() == Builtin::mul_hi) {
    const Value halves = out_.op(function.getIsSigned() ? "SMulExtended" : "UMulExtended",
                                 spirv::StructType::get({type, type}), x);
    return out_.op("CompositeExtract", type, halves, {{"indices", out_.getI32ArrayAttr(1)}});
  }

  const StringRef name = instruction_for(op);
  if (name.empty()) throw InternalError("SPIR-V has no " + op->getName().getStringRef().str());
  const bool is_strict =
      isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp, math::FmaOp>(op) &&
      !soft::may_guess(op);
  if (!is_strict) return out_.op(name, type, x);
  return out_.op(name, type, x, {{"no_contraction", out_.getUnitAttr()}});
}

} // namespace cube::ir
