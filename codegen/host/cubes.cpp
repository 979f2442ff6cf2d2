// The order of a thread's work: its cubes, their phases between barriers, and their planes.
//
// Where all units agree on the way to each barrier, the branches and loops around barriers run once
// for the cube, and each run of other operations becomes a loop over the planes. A value that a
// later phase needs is kept if all units share it, else computed again if that is cheap, else
// stored for each plane. Other kernels are left to `Phases::run`.

#include "codegen/host/emitter.hpp"

namespace cube::ir {
namespace {

/// The most operations that are repeated to spare a store and a load.
constexpr unsigned cheap = 8;

} // namespace

void HostEmitter::emit_cubes() {
  const bool has_phases = find_meetings();
  // Without anything to share, the cubes of a row take turns for each of their rows of units. That
  // goes through memory in the order of a loop nest.
  const auto across = static_cast<unsigned>(kernel_.getCubeDim()[0]);
  const bool interleaves = across % units_ == 0 && !cooperates_;
  const unsigned row_planes = interleaves ? across / units_ : phases_.planes();

  const auto cube = [&](IrValue first_plane) {
    const auto body = [&](IrValue plane) {
      enter_plane(ir_.CreateNUWAdd(first_plane, plane));
      emit(*kernel_.getBody());
    };
    if (has_phases) return (void)emit_phases(*kernel_.getBody(), {}, {});
    interleaves ? phases_.each_plane(ir_.getInt32(row_planes), body) : phases_.run(body);
  };
  IrValue last = function_->getArg(last_cube);
  emit_loop(ir_, {function_->getArg(first_cube)}, [&](IrValues& first) {
    IrValue row = ir_.CreateUDiv(first[0], counts_[0]);
    IrValue start = ir_.CreateMul(row, counts_[0]);
    IrValue end =
        ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, ir_.CreateAdd(start, counts_[0]), last);
    cube_pos_ = {nullptr, ir_.CreateURem(row, counts_[1]), ir_.CreateUDiv(row, counts_[1]),
                 nullptr};
    emit_count(ir_, ir_.getInt32(0), ir_.getInt32(phases_.planes() / row_planes),
               [&](IrValue number) {
                 emit_count(ir_, first[0], end, [&](IrValue position) {
                   cube_pos_.front() = ir_.CreateSub(position, start);
                   cube_pos_.back() = position;
                   cube(ir_.CreateNUWMul(number, ir_.getInt32(row_planes)));
                 });
               });
    first[0] = end;
    return ir_.CreateICmpULT(end, last);
  });
}

void HostEmitter::enter_plane(IrValue plane) {
  first_unit_ = ir_.CreateNUWMul(plane, ir_.getInt32(units_));
  if (kernel_.units() % units_ != 0)
    mask_ = ir_.CreateICmpULT(spread_out(first_unit_, 1), splat(ir_.getInt32(kernel_.units())));
}

bool HostEmitter::find_meetings() {
  if (!phases_.has_barriers()) return false;
  cube_spreads_.emplace(kernel_, llvm::bit_ceil(kernel_.units()), /*spans_planes=*/true);
  bool agree = true;
  kernel_.walk([&](Operation* op) {
    if (!is_cube_barrier(op)) return;
    for (; op != kernel_ && meetings_.insert(op).second; op = op->getParentOp())
      agree &= op->getNumRegions() == 0 || !(cube_spreads_->diverges(op) || spreads_.diverges(op));
  });
  return agree;
}

bool HostEmitter::is_shared_by_all(Value value) const {
  // NOLINTNEXTLINE(*-optional-access): there are phases
  return (*cube_spreads_)[value].uniform() && spreads_[value].uniform() &&
         !value.getDefiningOp<ArrayOp>();
}

bool HostEmitter::is_cheap(Value value, unsigned& spent) const {
  if (is_shared_by_all(value)) return true;
  Operation* op = value.getDefiningOp();
  return op != nullptr && ++spent <= cheap &&
         isa<UnitPosOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp, arith::ShRUIOp,
             arith::AndIOp, arith::CmpIOp, CastOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return is_cheap(operand, spent); });
}

bool HostEmitter::is_cheap(Value value) const {
  unsigned spent = 0;
  return is_cheap(value, spent);
}

IrValues HostEmitter::move_home(Value value, IrValue plane, ArrayRef<IrValue> stored) {
  llvm::Type* type = isa<MemoryType>(value.getType())
                         ? ir_.getPtrTy()
                         : operations_.type(value.getType(), spreads_[value].varying ? units_ : 1);
  const uint64_t bytes = function_->getDataLayout().getTypeAllocSize(type);
  const auto [home, is_new] = homes_.try_emplace(value);
  if (is_new) home->second = phases_.reserve(bytes * width_of(value));
  IrValue start = phases_.part(ir_, home->second, bytes * width_of(value), plane);
  const llvm::Align align(llvm::MinAlign(bytes, Phases::alignment));
  IrValues loaded;
  for (unsigned lane = 0; lane < width_of(value); ++lane) {
    IrValue address = ir_.CreateConstGEP1_32(type, start, lane);
    if (stored.empty()) loaded.push_back(ir_.CreateAlignedLoad(type, address, align));
    if (!stored.empty()) ir_.CreateAlignedStore(stored[lane], address, align);
  }
  return loaded;
}

IrValues HostEmitter::recall(Value value, PhaseEnd made) {
  if (!homes_.contains(value)) {
    if (is_cheap(value)) return emit(value.getDefiningOp());
    const llvm::IRBuilder<>::InsertPointGuard guard(ir_);
    ir_.SetInsertPoint(made.place);
    move_home(value, made.plane, values_.lookup(value));
  }
  return move_home(value, phases_.plane(), {});
}

/// Trees and leaders leave most planes nothing to do.
IrValue HostEmitter::busy_planes(ArrayRef<Operation*> run) {
  IrValue all = ir_.getInt32(phases_.planes());
  const auto works = llvm::filter_to_vector(run, [&](Operation* op) {
    return op->getNumResults() != 1 || op->getNumRegions() != 0 || !is_cheap(op->getResult(0));
  });
  auto branch = works.size() == 1 ? dyn_cast<scf::IfOp>(works[0]) : nullptr;
  if (!branch || branch.elseBlock() != nullptr) return all;
  auto compare = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getDefiningOp<UnitPosOp>()) return all;
  if (compare.getPredicate() == Predicate::eq && is_constant(compare.getRhs(), 0))
    return ir_.getInt32(1);
  const Value limit = compare.getRhs();
  if (compare.getPredicate() != Predicate::ult || !is_shared_by_all(limit) ||
      !values_.contains(limit))
    return all;
  IrValue units = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, scalar(limit),
                                            ir_.getInt32(kernel_.units()));
  return ir_.CreateUDiv(ir_.CreateAdd(units, ir_.getInt32(units_ - 1)), ir_.getInt32(units_));
}

void HostEmitter::emit_phase(ArrayRef<Operation*> run, ValueRange passed, ValueRange to) {
  SmallVector<std::pair<Value, Value>> stored;
  for (auto [value, place] : llvm::zip_equal(passed, to))
    if (!is_shared_by_all(place)) stored.emplace_back(value, place);
  if (run.empty() && stored.empty()) return;

  PhaseEnd end{};
  phases_.each_plane(
      stored.empty() ? busy_planes(run) : ir_.getInt32(phases_.planes()), [&](IrValue plane) {
        enter_plane(plane);
        pieces_.emit(run, [&](Operation* op) { scatter(op->getResults(), emit(op)); });
        // A loop's next values may be its present ones in another order.
        const auto lanes = llvm::map_to_vector<4>(stored, [&](const auto& move) {
          return get(move.first, spreads_[move.second].varying);
        });
        for (auto [move, values] : llvm::zip(stored, lanes)) move_home(move.second, plane, values);
        end = {llvm::cast<llvm::Instruction>(ir_.CreateFreeze(plane)), plane};
      });
  for (Operation* op : run) {
    for (const Value result : op->getResults())
      if (!is_shared_by_all(result)) earlier_[result] = end;
  }
}

IrValues HostEmitter::emit_phases(Block& block, ValueRange to, ValueRange yielded) {
  SmallVector<Operation*> run;
  for (Operation& op : block) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>()) break;
    if (!meetings_.contains(&op)) {
      run.push_back(&op);
      continue;
    }
    auto loop = dyn_cast<LoopOp>(op);
    loop ? emit_phase(run, loop.getInits(), loop.carried()) : emit_phase(run, {}, {});
    run.clear();
    emit_meeting(&op);
  }
  emit_phase(run, yielded, to);
  return shared_among(yielded, to);
}

IrValues HostEmitter::shared_among(ValueRange values, ValueRange like) {
  IrValues lanes;
  for (auto [value, model] : llvm::zip_equal(values, like))
    if (is_shared_by_all(model)) lanes.append(get(value, false));
  return lanes;
}

void HostEmitter::emit_meeting(Operation* op) {
  const auto receive = [&](ValueRange values, ArrayRef<IrValue> lanes) {
    Values common;
    for (const Value value : values) {
      if (is_shared_by_all(value)) common.push_back(value);
      if (!is_shared_by_all(value)) earlier_[value] = {};
    }
    scatter(common, lanes);
  };
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    const auto side = [&](Block* block) {
      if (block == nullptr) return IrValues();
      return emit_phases(*block, op->getResults(), block->getTerminator()->getOperands());
    };
    receive(op->getResults(),
            emit_branch(
                ir_, scalar(branch.getCondition()), [&] { return side(branch.thenBlock()); },
                [&] { return side(branch.elseBlock()); }));
  } else if (auto loop = dyn_cast<LoopOp>(op)) {
    const auto iteration = [&](IrValues& carried) {
      receive(loop.carried(), carried);
      carried = emit_phases(*loop.getBody(), loop.carried(), loop.next().getValues());
      return scalar(loop.next().getGo());
    };
    receive(op->getResults(),
            emit_loop(ir_, shared_among(loop.getInits(), loop.carried()), iteration));
    for (auto [result, carried] : llvm::zip(op->getResults(), loop.carried()))
      if (!is_shared_by_all(carried)) homes_[result] = homes_.lookup(carried);
  } else if (llvm::cast<BarrierOp>(op).getScope() == Sync::storage) {
    ir_.CreateFence(llvm::AtomicOrdering::AcquireRelease);
  }
}

} // namespace cube::ir
