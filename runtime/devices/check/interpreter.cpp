// Values and control flow.

#include "runtime/devices/check/interpreter.hpp"
#include "ir/errors.hpp"
#include "runtime/launch/print.hpp"
#include "runtime/stream/assertions.hpp"

#include <cstdio>
#include <numeric>

namespace cube::ir {
namespace {

unsigned lanes_of(Value value) {
  const auto variable = dyn_cast<VariableType>(value.getType());
  return width_of(variable ? variable.getValue() : value.getType());
}

uint64_t bits_of(mlir::Attribute lane) {
  if (const auto real = dyn_cast<mlir::FloatAttr>(lane))
    return real.getValue().bitcastToAPInt().getZExtValue();
  return llvm::cast<mlir::IntegerAttr>(lane).getValue().getZExtValue();
}

Operation* first_of(mlir::Region& region) {
  return region.empty() || region.front().empty() ? nullptr : &region.front().front();
}

} // namespace

Interpreter::Interpreter(Scheduler& grid, std::span<const uint64_t> slots)
    : grid_(grid), kernel_(grid.kernel), units_(kernel_.units()),
      plane_dim_(grid.target.features.plane_dim) {
  size_t rows = 0;
  const auto reserve = [&](Value value) {
    first_row_[value] = std::exchange(rows, rows + lanes_of(value));
  };
  kernel_.walk([&](Block* block) {
    llvm::for_each(block->getArguments(), reserve);
    for (Operation& op : *block) llvm::for_each(op.getResults(), reserve);
  });
  rows_.resize(rows * units_);
  for (const mlir::BlockArgument argument : kernel_.getBody()->getArguments()) {
    const uint64_t slot = slots[argument.getArgNumber()];
    fill(argument, 0, slot);
    if (isa<MemoryType>(argument.getType())) bind_buffer(argument, slot);
  }
  kernel_.getBody()->walk([&](Operation* op) { prepare(op); });
}

void Interpreter::prepare(Operation* op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    const auto lanes = dyn_cast<mlir::DenseElementsAttr>(constant.getValue());
    for (unsigned lane = 0; lane < width_of(constant); ++lane) {
      fill(constant, lane,
           bits_of(lanes ? lanes.getValues<mlir::Attribute>()[lane] : constant.getValue()));
    }
  } else if (isa<UnitPosOp>(op)) {
    std::iota(row(op->getResult(0)), row(op->getResult(0)) + units_, 0);
  } else if (isa<PlanePosOp>(op)) {
    for (unsigned unit = 0; unit < units_; ++unit) row(op->getResult(0))[unit] = unit / plane_dim_;
  } else if (auto address = dyn_cast<AddressOp>(op)) {
    fill(address, 0, regions_.at(address.getMemory()).address);
  } else if (auto array = dyn_cast<ArrayOp>(op)) {
    allocate(array, array.getBytes(), units_);
  } else if (auto shared = dyn_cast<SharedOp>(op)) {
    allocate(shared, shared.getBytes(), 1);
  } else if (auto table = dyn_cast<TableOp>(op)) {
    allocate(table, table.getBytes().size(), 1);
    Region& region = regions_[table];
    region.unit_stride = 0;
    std::memcpy(region.start, table.getBytes().data(), region.size);
    std::fill_n(region.bytes->written(region.start), region.size, true);
  }
}

uint64_t* Interpreter::row(Value value, unsigned lane) {
  return &rows_[(first_row_.at(value) + lane) * units_];
}

void Interpreter::fill(Value value, unsigned lane, uint64_t bits) {
  std::fill_n(row(value, lane), units_, bits);
}

/// All are read before any is written, as a loop's carried values must be.
void Interpreter::copy(ValueRange to, ValueRange from, const Units& units) {
  SmallVector<uint64_t> moving;
  for (const Value value : from) {
    for (unsigned lane = 0; lane < lanes_of(value); ++lane) {
      const uint64_t* source = row(value, lane);
      for (const uint32_t unit : units) moving.push_back(source[unit]);
    }
  }
  const uint64_t* next = moving.data();
  for (const Value value : to) {
    for (unsigned lane = 0; lane < lanes_of(value); ++lane) {
      uint64_t* target = row(value, lane);
      for (const uint32_t unit : units) target[unit] = *next++;
    }
  }
}

void Interpreter::fault(Operation* op, uint32_t unit, const std::string& message) const {
  throw Error(located(op, message + ", in " + cube::detail::unit_name(cube_, unit)));
}

void Interpreter::start(uint64_t cube) {
  cube_ = cube;
  terminated_.assign(units_, false);
  missed_barrier_.assign(units_, nullptr);
  mbarriers_.clear();
  stores_.clear();
  loads_.clear();
  visits_.clear();
  for (auto& [memory, region] : regions_) {
    if (region.space == Space::shared) forget_contents(memory, {0});
    llvm::fill(region.pieces, Piece());
  }
  strands.clear();
  const unsigned each = grid_.is_asynchronous ? plane_dim_ : units_;
  for (uint32_t first = 0; first < units_; first += each) {
    Strand& strand = strands.emplace_back(Strand{first, std::min(first + each, units_)});
    llvm::append_range(strand.active, llvm::seq(strand.first, strand.end));
    strand.next = first_of(kernel_.getRegion());
    strand.mmas.agent = grid_.races.clocks.add_agent();
  }
}

void Interpreter::resume(Strand& strand) {
  for (; !strand.is_finished && strand.spins_at != grid_.memory_hash; ++grid_.steps) {
    strand.spins_at.reset();
    Operation* op = strand.next;
    if (op == nullptr || strand.active.empty() || op->hasTrait<mlir::OpTrait::IsTerminator>()) {
      leave_block(strand);
      continue;
    }
    if (!may_run(strand)) return;
    strand.next = op->getNextNode();
    execute(op, strand);
  }
}

bool Interpreter::may_run(Strand& strand) {
  Operation* op = strand.next;
  if (is_cube_barrier(op) || isa<RoleBarrierOp, ClusterBarrierOp>(op))
    return grid_.passes_barrier(*this, strand);
  auto wait = dyn_cast<MbarrierWaitOp>(op);
  if (!wait) return true;
  // Once the others have run, a wait for the wrong phase more often blocks than returns early. That
  // names the wait, and not the read after it.
  if (!std::exchange(strand.has_yielded, true)) {
    ++grid_.steps;
    return false;
  }
  strand.has_yielded = !may_pass(wait, strand.active);
  return !strand.has_yielded;
}

void Interpreter::execute(Operation* op, Strand& strand) {
  const Units& active = strand.active;
  const std::array<uint32_t, 3>& count = grid_.count;
  const auto along = [&](Axis axis, uint64_t all, auto of_axis) {
    fill(op->getResult(0), 0, axis == Axis::all ? all : of_axis(static_cast<size_t>(axis)));
  };
  if (strand.mmas.started != 0 && !isa<VarOp, SetOp, MmaAsyncOp, MmaWaitOp>(op))
    check_accumulators(op, op->getOperands(), strand);
  llvm::TypeSwitch<Operation*>(op)
      .Case<arith::ConstantOp, UnitPosOp, PlanePosOp, SharedOp, TableOp, AddressOp, TileOp, RoleOp,
            RoleBarrierOp, ClusterBarrierOp, PrefetchOp>([](Operation* /*done*/) {})
      .Case<scf::IfOp, LoopOp, ExitOp, MmaAsyncOp, MmaWaitOp>(
          [&](auto known) { enter(known, strand); })
      .Case<BitcastOp, ReduceOp, PrintOp, BarrierOp, BallotOp, ShuffleOp, LoadMatrixOp,
            StoreMatrixOp, MmaOp, CooperativeMmaOp, MbarrierInitOp, MbarrierArriveOp,
            MbarrierExpectOp, MbarrierCompleteOp, MbarrierWaitOp, TensorLoadOp, TensorStoreOp,
            BulkLoadOp, BulkStoreOp, CopyWaitOp, ProxyFenceOp, LoadCommitOp, LoadWaitOp>(
          [&](auto known) { run(known, active); })
      .Case<VarOp, GetOp>(
          [&](Operation* /*op*/) { copy(op->getResults(), op->getOperands(), active); })
      .Case([&](SetOp set) { copy(set.getVariable(), set.getValue(), active); })
      .Case([&](ArrayOp array) { forget_contents(array, active); })
      .Case([&](FailOp fail) { fault(op, active[0], fail.getMessage().str()); })
      .Case<ConcatOp, SplatOp, ExtractOp, GetLaneOp, SetLaneOp>(
          [&](Operation* /*op*/) { move_lanes(op, active); })
      .Case([&](CubePosOp position) {
        const std::array<uint64_t, 3> stride{1, count[0], uint64_t{count[0]} * count[1]};
        along(position.getAxis(), cube_,
              [&](size_t axis) { return cube_ / stride.at(axis) % count.at(axis); });
      })
      .Case([&](CubeCountOp cubes) {
        along(cubes.getAxis(), uint64_t{count[0]} * count[1] * count[2],
              [&](size_t axis) { return count.at(axis); });
      })
      .Default([&](Operation* /*op*/) {
        if (const auto memory = Access::of(op)) return access(op, *memory, active);
        compute(op, active);
      });
}

void Interpreter::rejoin(Units& active, const Units& others) {
  active.insert(active.end(), others.begin(), others.end());
  if (!others.empty()) llvm::sort(active);
  check_no_barrier_missed(active);
}

void Interpreter::enter(scf::IfOp op, Strand& strand) {
  const uint64_t* condition = row(op.getCondition());
  Units& others = strand.frames.emplace_back(Strand::Frame{op}).others;
  std::erase_if(strand.active, [&](uint32_t unit) {
    if (condition[unit] == 0) others.push_back(unit);
    return condition[unit] == 0;
  });
  strand.next = first_of(op.getThenRegion());
}

void Interpreter::leave_block(Strand& strand) {
  if (strand.frames.empty()) {
    strand.is_finished = true;
    return;
  }
  Strand::Frame& frame = strand.frames.back();
  const uint64_t pass = frame.passes++;
  if (auto loop = dyn_cast<LoopOp>(frame.op)) {
    rejoin(strand.active, std::exchange(frame.continued, {}));
    copy(loop.getResults(), loop.next().getValues(), strand.active);
    return iterate(loop, strand, /*is_first=*/false);
  }
  if (mlir::Region& side = frame.op->getRegion(pass == 0 ? 0 : 1); !side.empty())
    copy(frame.op->getResults(), side.front().getTerminator()->getOperands(), strand.active);
  if (pass != 0) return leave_frame(strand);
  std::swap(strand.active, frame.others);
  strand.next = first_of(frame.op->getRegion(1));
}

void Interpreter::leave_frame(Strand& strand) {
  rejoin(strand.active, strand.frames.back().others);
  strand.next = strand.frames.back().op->getNextNode();
  strand.frames.pop_back();
}

/// Sets the counter for the unit's first or next iteration, and gives whether there is one.
bool Interpreter::step_counter(LoopOp op, uint32_t unit, bool is_first) {
  if (!op.has_range()) return true;
  const unsigned bits = lane_bits(op.counter().getType());
  const auto exact = [&](Value value) {
    const uint64_t raw = row(value)[unit];
    return op.getIsSigned() ? __int128{llvm::SignExtend64(raw, bits)} : __int128{raw};
  };
  const bool down = op.getDown() && row(op.getDown())[unit] != 0;
  const __int128 step = row(op.step())[unit];
  const __int128 counter =
      is_first ? exact(op.first()) : exact(op.counter()) + (down ? -step : step);
  row(op.counter())[unit] = static_cast<uint64_t>(counter) & llvm::maxUIntN(bits);
  return step != 0 && (down ? counter > exact(op.limit()) : counter < exact(op.limit()));
}

uint64_t Interpreter::state_of(LoopOp op, const Units& active) {
  const auto [values, is_new] = deciding_values_.try_emplace(op);
  if (is_new) values->second = deciding_values(op);
  uint64_t state = mixed(grid_.memory_hash, active.size());
  for (const Value value : values->second) {
    for (unsigned lane = 0; lane < lanes_of(value); ++lane) {
      const uint64_t* bits = row(value, lane);
      state = mixed(state, llvm::hash_combine_range(bits, bits + units_));
    }
  }
  return state;
}

void Interpreter::enter(LoopOp op, Strand& strand) {
  strand.frames.push_back({op});
  copy(op.getResults(), op.getInits(), strand.active);
  iterate(op, strand, /*is_first=*/true);
}

void Interpreter::iterate(LoopOp op, Strand& strand, bool is_first) {
  constexpr uint64_t unwatched_iterations = 64;
  Strand::Frame& frame = strand.frames.back();
  const uint64_t* go = row(op.next().getGo());
  std::erase_if(strand.active, [&](uint32_t unit) {
    const bool leaves = (!is_first && go[unit] == 0) || !step_counter(op, unit, is_first);
    if (leaves) frame.others.push_back(unit);
    return leaves;
  });
  if (strand.active.empty()) return leave_frame(strand);
  if (frame.passes >= unwatched_iterations && !op.has_range() &&
      frame.cycles.has_seen(state_of(op, strand.active)))
    strand.spins_at = grid_.memory_hash;
  copy(op.carried(), op.getResults(), strand.active);
  strand.next = first_of(op.getRegion());
}

void Interpreter::enter(ExitOp op, Strand& strand) {
  if (op.getKind() == Exit::kernel) {
    for (const uint32_t unit : strand.active) terminated_[unit] = true;
  } else {
    const auto is_left = [&](const Strand::Frame& frame) {
      auto loop = dyn_cast<LoopOp>(frame.op);
      return loop && (op.getKind() != Exit::function || loop.getIsFunction());
    };
    Strand::Frame& loop = *llvm::find_if(llvm::reverse(strand.frames), is_left);
    llvm::append_range(op.getKind() == Exit::iteration ? loop.continued : loop.others,
                       strand.active);
  }
  strand.active.clear();
}

void Interpreter::compute(Operation* op, const Units& active) {
  const auto [entry, is_new] = computations_.try_emplace(op);
  if (is_new) entry->second = evaluator_for(op);
  const Evaluator& value = entry->second;
  for (unsigned lane = 0; lane < width_of(op->getResult(0)); ++lane) {
    const auto operand = [&](unsigned number) {
      return row(op->getOperand(std::min(number, op->getNumOperands() - 1)), lane);
    };
    const std::array<const uint64_t*, 3> x{operand(0), operand(1), operand(2)};
    uint64_t* result = row(op->getResult(0), lane);
    for (const uint32_t unit : active) result[unit] = value(x[0][unit], x[1][unit], x[2][unit]);
  }
}

void Interpreter::move_lanes(Operation* op, const Units& active) {
  const Value result = op->getResult(0);
  const auto move = [&](unsigned to, Value from, unsigned lane) {
    uint64_t* target = row(result, to);
    const uint64_t* source = row(from, lane);
    for (const uint32_t unit : active) target[unit] = source[unit];
  };
  const Value first = op->getOperand(0);
  if (isa<ConcatOp>(op)) {
    unsigned next = 0;
    for (const Value part : op->getOperands()) {
      for (unsigned lane = 0; lane < width_of(part); ++lane) move(next++, part, lane);
    }
  } else if (isa<SplatOp, ExtractOp>(op)) {
    auto extract = dyn_cast<ExtractOp>(op);
    for (unsigned lane = 0; lane < width_of(result); ++lane)
      move(lane, first, extract ? extract.getStart() + lane : 0);
  } else {
    if (isa<SetLaneOp>(op)) copy(result, first, active);
    for (const uint32_t unit : active) {
      const uint64_t lane = row(op->getOperand(1))[unit];
      if (lane >= width_of(first))
        fault(op, unit,
              llvm::formatv("out of bounds: lane {0} of a vector of {1}", lane, width_of(first)));
      if (isa<SetLaneOp>(op)) {
        row(result, static_cast<unsigned>(lane))[unit] = row(op->getOperand(2))[unit];
      } else {
        row(result)[unit] = row(first, static_cast<unsigned>(lane))[unit];
      }
    }
  }
}

void Interpreter::run(BitcastOp op, const Units& active) {
  const unsigned from = lane_bits(op.getValue().getType());
  const unsigned to = lane_bits(op.getType());
  for (const uint32_t unit : active) {
    APInt bits(8 * bytes_of(op.getType()), 0);
    for (unsigned lane = 0; lane < width_of(op.getValue()); ++lane)
      bits.insertBits(row(op.getValue(), lane)[unit], lane * from, from);
    for (unsigned lane = 0; lane < width_of(op); ++lane)
      row(op, lane)[unit] = bits.extractBitsAsZExtValue(to, lane * to);
  }
}

void Interpreter::run(ReduceOp op, const Units& active) {
  const Evaluator combine = evaluator_for(op.getCombiner(), op.getType(), op.getIsSigned());
  for (const uint32_t unit : active) {
    uint64_t result = row(op.getVector())[unit];
    for (unsigned lane = 1; lane < width_of(op.getVector()); ++lane)
      result = combine(result, row(op.getVector(), lane)[unit], 0);
    row(op)[unit] = result;
  }
}

void Interpreter::run(PrintOp op, const Units& active) {
  for (const uint32_t unit : active) {
    auto value = op.getValues().begin();
    cube::detail::print_line(op.getFormat(), [&] { return row(*value++)[unit]; });
  }
}

} // namespace cube::ir
