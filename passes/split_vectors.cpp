// Each wide operation is replaced by pieces and a `cube.concat` of them. Its users take the lanes
// that they need straight from those pieces, so the concatenations end up unused:
//
//   %c = addf %a, %b : vector<6xf32>   =>   %c0 = addf %a0, %b0 : vector<4xf32>
//                                           %c1 = addf %a1, %b1 : vector<2xf32>
//
// Operations need not agree on where they cut, since any lanes can be taken from any pieces.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

struct Piece {
  unsigned start;
  unsigned count;
};

/// Cuts `width` lanes into powers of two, none above `most`.
SmallVector<Piece> cut(unsigned width, unsigned most) {
  SmallVector<Piece> pieces;
  for (unsigned start = 0; start < width; start += pieces.back().count) {
    pieces.push_back({start, llvm::bit_floor(std::clamp(most, 1U, width - start))});
  }
  return pieces;
}

Values scalars(Builder& ops, Value vector) {
  return llvm::map_to_vector(llvm::seq(width_of(vector)),
                             [&](unsigned lane) { return ops.lanes(vector, lane); });
}

/// Whether `number` is `lane`. A narrow number cannot be a high lane.
Value is_lane(Builder& ops, Value number, uint64_t lane) {
  if (!llvm::isUIntN(lane_bits(number.getType()), lane)) return ops.boolean(false);
  return ops.compare(Predicate::eq, number, lane);
}

Value expand(Builder& ops, GetLaneOp op) {
  Value result = ops.zero(op.getType());
  for (auto [lane, value] : llvm::enumerate(scalars(ops, op.getVector()))) {
    result = ops.select(is_lane(ops, op.getLane(), lane), value, result);
  }
  return result;
}

Value expand(Builder& ops, SetLaneOp op) {
  Values lanes = scalars(ops, op.getVector());
  if (const auto known = constant_of(op.getLane())) {
    if (known->ult(lanes.size())) lanes[known->getZExtValue()] = op.getValue();
  } else {
    for (auto [lane, value] : llvm::enumerate(lanes)) {
      value = ops.select(is_lane(ops, op.getLane(), lane), op.getValue(), value);
    }
  }
  return ops.concat(lanes);
}

Value expand(Builder& ops, ReduceOp op) {
  Value result;
  for (const Value lane : scalars(ops, op.getVector())) {
    result = result ? ops.combine(op.getCombiner(), op.getIsSigned(), result, lane) : lane;
  }
  return result;
}

Value expand(Builder& ops, BitcastOp op) {
  const unsigned from = lane_bits(op.getValue().getType());
  const unsigned to = lane_bits(op.getType());
  const Type integer = ops.getIntegerType(to);
  Values lanes;
  unsigned filled = 0;
  for (const Value lane : scalars(ops, op.getValue())) {
    for (unsigned taken = 0; taken < from; taken += to) {
      const Value part = ops.convert(ops.shift_right(ops.bits(lane), taken), integer);
      if (filled == 0) {
        lanes.push_back(part);
      } else {
        lanes.back() = ops.either(lanes.back(), ops.shift_left(part, filled));
      }
      filled = (filled + std::min(from, to)) % to;
    }
  }
  for (Value& lane : lanes) lane = ops.reinterpret(lane, element_of(op.getType()));
  return ops.concat(lanes);
}

class Splitter {
public:
  explicit Splitter(const TargetInfo& target) : target_(target) {}

  void split(Block& block) {
    for (Operation& op : llvm::make_early_inc_range(block)) {
      Builder ops(&op);
      llvm::TypeSwitch<Operation*>(&op)
          .Case([&](BitcastOp cast) { split_bitcast(ops, cast); })
          .Case<GetLaneOp, SetLaneOp, ReduceOp>(
              [&](auto whole) { replace(whole, expand(ops, whole)); })
          .Case([&](ExtractOp extract) {
            replace(extract, ops.lanes(extract.getVector(), extract.getStart(), width_of(extract)));
          })
          .Case<LoadOp, StoreOp>([&](Operation* access) { split_access(ops, access); })
          .Case<scf::IfOp, LoopOp, FunctionOp>([&](Operation* nest) { split_regions(nest); })
          .Case<ConcatOp, SplatOp, VarOp, GetOp, arith::ConstantOp>([](Operation* /*kept*/) {})
          .Default([&](Operation* other) { split_lanewise(ops, other); });
    }
  }

private:
  /// A pair of narrow floats that the hardware computes with is a word already.
  void split_bitcast(Builder& ops, BitcastOp op) const {
    const Type from = element_of(op.getValue());
    const Type to = element_of(op);
    const bool packs = is_paired(from) && lane_bits(to) == 32;
    const bool unpacks = is_paired(to) && lane_bits(from) == 32;
    if (!packs && !unpacks) return replace(op, expand(ops, op));
    const unsigned step = packs ? 2 : 1;
    Values parts;
    for (unsigned start = 0; start < width_of(op.getValue()); start += step)
      parts.push_back(
          ops.make<BitcastOp>(with_width(to, 2 / step), ops.lanes(op.getValue(), start, step)));
    replace(op, ops.concat(parts));
  }

  [[nodiscard]] bool is_paired(Type element) const {
    return (element.isF16() && target_.features.f16_arithmetic) ||
           (element.isBF16() && target_.features.bf16_arithmetic);
  }

  void split_lanewise(Builder& ops, Operation* op) const {
    if (op->getNumResults() != 1) return;
    const Type type = op->getResult(0).getType();
    const bool narrows =
        isa<CastOp>(op) && element_of(op->getOperand(0)).isF32() && is_paired(element_of(type));
    const bool paired =
        narrows || (is_native_narrow_arithmetic(op, target_) && !isa<arith::CmpFOp>(op));
    const auto pieces = cut(width_of(type), std::max(target_.max_lanes, paired ? 2U : 1U));
    if (pieces.size() == 1) return;
    Values results;
    for (const auto [start, count] : pieces) {
      Values operands;
      for (const Value operand : op->getOperands()) {
        operands.push_back(width_of(operand) == 1 ? operand : ops.lanes(operand, start, count));
      }
      Operation* piece = ops.clone(*op);
      piece->setOperands(operands);
      piece->getResult(0).setType(with_width(type, count));
      results.push_back(piece->getResult(0));
    }
    replace(op, ops.concat(results));
  }

  void split_access(Builder& ops, Operation* op) const {
    const Access access = *Access::of(op); // NOLINT(*-optional-access): op is a load or a store
    const unsigned lane_bytes = bytes_of(element_of(access.type));
    const auto pieces = cut(width_of(access.type), target_.max_access_bytes / lane_bytes);
    if (pieces.size() == 1) return;
    Values loaded;
    for (const auto [start, count] : pieces) {
      const unsigned skipped = start * lane_bytes;
      const Value offset = ops.add(access.offset, skipped);
      const auto align = static_cast<unsigned>(llvm::MinAlign(access.align, skipped));
      if (auto store = dyn_cast<StoreOp>(op)) {
        ops.make<StoreOp>(ops.lanes(store.getValue(), start, count), access.memory, offset,
                          access.guard(), align);
      } else {
        loaded.push_back(ops.make<LoadOp>(with_width(access.type, count), access.memory, offset,
                                          access.guard(), align));
      }
    }
    if (!loaded.empty()) op->getResult(0).replaceAllUsesWith(ops.concat(loaded));
    op->erase();
  }

  [[nodiscard]] SmallVector<Piece> carried_pieces(Type type) const {
    return cut(width_of(type), std::max(target_.max_lanes, is_paired(element_of(type)) ? 2U : 1U));
  }

  /// Replaces each of `wholes` by the next few of `pieces`.
  void rejoin(Builder& ops, ValueRange wholes, ValueRange pieces) const {
    for (Value whole : wholes) {
      const size_t count = carried_pieces(whole.getType()).size();
      whole.replaceAllUsesWith(ops.concat(pieces.take_front(count)));
      pieces = pieces.drop_front(count);
    }
  }

  void split_arguments(LoopOp loop) const {
    const Values wholes(loop.carried());
    Block* body = loop.getBody();
    Values pieces;
    for (const Value whole : wholes) {
      for (const Piece piece : carried_pieces(whole.getType())) {
        pieces.push_back(
            body->addArgument(with_width(whole.getType(), piece.count), whole.getLoc()));
      }
    }
    Builder ops(&body->front());
    rejoin(ops, wholes, pieces);
    body->eraseArguments(loop.has_range() ? 1 : 0, static_cast<unsigned>(wholes.size()));
  }

  void split_regions(Operation* op) {
    const bool is_wide = llvm::any_of(op->getResultTypes(),
                                      [&](Type type) { return carried_pieces(type).size() > 1; });
    if (auto loop = dyn_cast<LoopOp>(op); loop && is_wide) split_arguments(loop);
    for (mlir::Region& region : op->getRegions()) {
      if (!region.empty()) split(region.front());
    }
    if (!is_wide) return;
    for (mlir::MutableOperandRange& sources : result_sources(op)) {
      Builder ops(sources.getOwner());
      Values pieces;
      for (const mlir::OpOperand& source : sources) {
        for (const auto [start, count] : carried_pieces(source.get().getType())) {
          pieces.push_back(ops.lanes(source.get(), start, count));
        }
      }
      sources.assign(pieces);
    }
    Builder ops(op);
    rejoin(ops, op->getResults(), with_matching_results(op)->getResults());
    op->erase();
  }

  const TargetInfo& target_;
};

} // namespace

LogicalResult split_vectors(KernelOp kernel, const TargetInfo& target) {
  Splitter(target).split(*kernel.getBody());
  // Back to front, so that a concatenation of extracts goes with them.
  const auto joints = collect_if(kernel, llvm::IsaPred<ConcatOp, SplatOp, ExtractOp>);
  for (Operation* op : llvm::reverse(joints)) {
    if (op->use_empty()) op->erase();
  }
  return mlir::success();
}

} // namespace cube::ir
