// Values and control flow.

#include "runtime/devices/check/interpreter.hpp"
#include "ir/errors.hpp"
#include "runtime/launch/print.hpp"
#include "runtime/stream/assertions.hpp"

#include <llvm/Support/SaveAndRestore.h>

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

} // namespace

Interpreter::Interpreter(KernelOp kernel, unsigned plane_dim, std::array<uint32_t, 3> count,
                         std::span<const uint64_t> slots, Allocations& buffers)
    : kernel_(kernel), units_(kernel.units()), plane_dim_(plane_dim), count_(count),
      races_(plane_dim, access_granule(kernel)) {
  size_t rows = 0;
  const auto reserve = [&](Value value) {
    first_row_[value] = std::exchange(rows, rows + lanes_of(value));
  };
  kernel.walk([&](Block* block) {
    llvm::for_each(block->getArguments(), reserve);
    for (Operation& op : *block) llvm::for_each(op.getResults(), reserve);
  });
  rows_.resize(rows * units_);
  for (const mlir::BlockArgument argument : kernel.getBody()->getArguments()) {
    const uint64_t slot = slots[argument.getArgNumber()];
    fill(argument, 0, slot);
    if (isa<MemoryType>(argument.getType())) bind_buffer(argument, slot, buffers);
  }
  kernel.getBody()->walk([&](Operation* op) { prepare(op); });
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
  } else if (auto array = dyn_cast<ArrayOp>(op)) {
    allocate(array, array.getBytes(), units_);
  } else if (auto shared = dyn_cast<SharedOp>(op)) {
    allocate(shared, shared.getBytes(), 1);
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

void Interpreter::run() {
  SmallVector<Value> shared;
  kernel_.walk([&](SharedOp op) { shared.push_back(op); });
  for (cube_ = 0; cube_ < uint64_t{count_[0]} * count_[1] * count_[2]; ++cube_) {
    races_.start_cube(cube_, units_);
    terminated_.assign(units_, false);
    missed_barrier_.assign(units_, nullptr);
    for (const Value memory : shared) forget_contents(memory, {0});
    Units active(units_);
    std::iota(active.begin(), active.end(), 0);
    run(*kernel_.getBody(), active);
  }
}

void Interpreter::run(Block& block, Units& active) {
  for (Operation& op : block) {
    if (active.empty() || op.hasTrait<mlir::OpTrait::IsTerminator>()) return;
    execute(&op, active);
  }
}

void Interpreter::execute(Operation* op, Units& active) {
  const auto along = [&](Axis axis, uint64_t all, auto of_axis) {
    fill(op->getResult(0), 0, axis == Axis::all ? all : of_axis(static_cast<size_t>(axis)));
  };
  llvm::TypeSwitch<Operation*>(op)
      .Case<arith::ConstantOp, UnitPosOp, SharedOp>([](Operation* /*prepared*/) {})
      .Case<scf::IfOp, LoopOp, ExitOp, BitcastOp, ReduceOp, PrintOp, BarrierOp, BallotOp,
            ShuffleOp>([&](auto known) { run(known, active); })
      .Case<VarOp, GetOp>(
          [&](Operation* /*op*/) { copy(op->getResults(), op->getOperands(), active); })
      .Case([&](SetOp set) { copy(set.getVariable(), set.getValue(), active); })
      .Case([&](ArrayOp array) { forget_contents(array, active); })
      .Case([&](FailOp fail) { fault(op, active[0], fail.getMessage().str()); })
      .Case<ConcatOp, SplatOp, ExtractOp, GetLaneOp, SetLaneOp>(
          [&](Operation* /*op*/) { move_lanes(op, active); })
      .Case([&](CubePosOp position) {
        const std::array<uint64_t, 3> stride{1, count_[0], uint64_t{count_[0]} * count_[1]};
        along(position.getAxis(), cube_,
              [&](size_t axis) { return cube_ / stride.at(axis) % count_.at(axis); });
      })
      .Case([&](CubeCountOp count) {
        along(count.getAxis(), uint64_t{count_[0]} * count_[1] * count_[2],
              [&](size_t axis) { return count_.at(axis); });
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

void Interpreter::run(scf::IfOp op, Units& active) {
  const uint64_t* condition = row(op.getCondition());
  std::array<Units, 2> sides;
  for (const uint32_t unit : active) sides.at(condition[unit] != 0 ? 0 : 1).push_back(unit);
  for (auto [region, units] : llvm::zip(op->getRegions(), sides)) {
    if (region.empty()) continue;
    run(region.front(), units);
    copy(op.getResults(), region.front().getTerminator()->getOperands(), units);
  }
  active = std::move(sides[0]);
  rejoin(active, sides[1]);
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
  uint64_t state = mixed(memory_hash_, active.size());
  for (const Value value : values->second) {
    for (unsigned lane = 0; lane < lanes_of(value); ++lane) {
      const uint64_t* bits = row(value, lane);
      state = mixed(state, llvm::hash_combine_range(bits, bits + units_));
    }
  }
  return state;
}

void Interpreter::run(LoopOp op, Units& active) {
  constexpr uint64_t unwatched_iterations = 64;
  CycleFinder cycles;
  Leavers leavers;
  const llvm::SaveAndRestore inside(leavers_, &leavers);
  const auto keep = [&](auto goes_on) {
    std::erase_if(active, [&](uint32_t unit) {
      const bool leaves = !goes_on(unit);
      if (leaves) leavers.loop.push_back(unit);
      return leaves;
    });
  };
  copy(op.getResults(), op.getInits(), active);
  keep([&](uint32_t unit) { return step_counter(op, unit, true); });
  for (uint64_t done = 0; !active.empty(); ++done) {
    if (done >= unwatched_iterations && !op.has_range() && cycles.has_seen(state_of(op, active))) {
      fault(op, active[0],
            "this loop never ends, since nothing that it reads changes; it must not wait for "
            "another unit or a later cube, which may run only afterwards");
    }
    copy(op.carried(), op.getResults(), active);
    run(*op.getBody(), active);
    rejoin(active, std::exchange(leavers.iteration, {}));
    copy(op.getResults(), op.next().getValues(), active);
    const uint64_t* go = row(op.next().getGo());
    keep([&](uint32_t unit) { return go[unit] != 0 && step_counter(op, unit, false); });
  }
  rejoin(active, leavers.loop);
}

void Interpreter::run(ExitOp op, Units& active) {
  if (op.getKind() == Exit::kernel) {
    for (const uint32_t unit : active) terminated_[unit] = true;
  } else {
    llvm::append_range(op.getKind() == Exit::loop ? leavers_->loop : leavers_->iteration, active);
  }
  active.clear();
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
