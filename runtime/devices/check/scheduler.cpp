#include "runtime/devices/check/scheduler.hpp"
#include "ir/errors.hpp"
#include "runtime/devices/check/interpreter.hpp"

namespace cube::ir {
namespace {

/// The largest number of bytes that divides the size and the address of each access.
unsigned access_granule(KernelOp kernel) {
  unsigned granule = 8;
  kernel.walk([&](Operation* op) {
    if (auto tile = dyn_cast<TileOp>(op))
      granule = std::min(granule, tile.getType().element_bytes());
    const auto access = Access::of(op);
    if (!access || access->space() == Space::local ||
        (kernel.getDisjoint() && !is_written(access->memory)))
      return;
    granule = std::min({granule, access->align, bytes_of(element_of(access->type))});
  });
  return granule;
}

} // namespace

Scheduler::Scheduler(KernelOp traced, const TargetInfo& device, std::array<uint32_t, 3> cube_count,
                     std::span<const uint64_t> slots, Allocations& allocations)
    : kernel(traced), target(device), count(cube_count), buffers(allocations),
      is_asynchronous(any_operation(kernel, ir::is_asynchronous)),
      races(kernel.units(), target.features.plane_dim, access_granule(kernel)) {
  cubes.resize(cubes_in_cluster(kernel));
  for (auto& cube : cubes) cube = std::make_unique<Interpreter>(*this, slots);
}

Scheduler::~Scheduler() = default;

SmallVector<uint64_t> Scheduler::members_of(uint64_t cluster) {
  SmallVector<uint64_t> numbers;
  for (uint64_t member = 0; member < cubes.size(); ++member) {
    uint64_t outer = cluster;
    uint64_t inner = member;
    uint64_t number = 0;
    uint64_t stride = 1;
    for (size_t axis = 0; axis < count.size(); ++axis) {
      const auto sides = kernel.getCluster();
      const uint64_t side = sides ? static_cast<uint64_t>((*sides)[axis]) : 1;
      const uint64_t along = count.at(axis) / side;
      number += (outer % along * side + inner % side) * stride;
      outer /= along;
      inner /= side;
      stride *= count.at(axis);
    }
    numbers.push_back(number);
  }
  return numbers;
}

void Scheduler::run() {
  const uint64_t clusters = uint64_t{count[0]} * count[1] * count[2] / cubes.size();
  for (uint64_t cluster = 0; cluster < clusters; ++cluster) {
    const SmallVector<uint64_t> numbers = members_of(cluster);
    races.start_cluster(numbers, is_asynchronous);
    for (auto [cube, number] : llvm::zip_equal(cubes, numbers)) cube->start(number);
    for (bool is_finished = false; !is_finished;) {
      const uint64_t before = steps;
      is_finished = true;
      for (const auto& cube : cubes) {
        for (Strand& strand : cube->strands) {
          cube->resume(strand);
          is_finished &= strand.is_finished;
        }
      }
      if (!is_finished && steps == before) report_deadlock();
    }
    for (const auto& cube : cubes) cube->check_end();
  }
}

bool Scheduler::passes_barrier(Interpreter& cube, Strand& strand) {
  if (std::exchange(strand.is_released, false)) return true;
  Operation* op = strand.next;
  const bool is_cluster = isa<ClusterBarrierOp>(op);
  auto role = dyn_cast<RoleBarrierOp>(op);
  const unsigned plane_dim = target.features.plane_dim;
  const unsigned first = role ? role.getFirst() * plane_dim : 0;
  const unsigned units = role ? role.getPlanes() * plane_dim : kernel.units();
  if (!std::exchange(strand.has_arrived, true)) cube.arrive_at_barrier(strand);

  SmallVector<Strand*> waiting;
  for (const auto& member : cubes) {
    if (!is_cluster && member.get() != &cube) continue;
    for (Strand& other : member->strands) {
      if (other.first < first || other.first >= first + units) continue;
      if (!other.is_finished && (!other.has_arrived || other.next->getName() != op->getName()))
        return false;
      if (!is_cluster) cube.check_agrees(op, other);
      if (!other.is_finished) waiting.push_back(&other);
    }
  }
  if (auto barrier = dyn_cast<BarrierOp>(op)) {
    barrier.getScope() == Sync::storage ? races.sync_storage(cube.number())
                                        : races.sync_cube(cube.number());
  } else {
    is_cluster ? races.clocks.meet(0, static_cast<unsigned>(cubes.size()) * units)
               : races.clocks.meet(races.agent(cube.number(), first), units);
    ++memory_hash;
  }
  for (Strand* other : waiting) {
    other->has_arrived = false;
    other->is_released = other != &strand;
  }
  return true;
}

// A wrong count or a spin is the likelier cause, so those come first.
void Scheduler::report_deadlock() {
  SmallVector<std::pair<Interpreter*, Strand*>> stuck;
  for (const auto& cube : cubes) {
    for (Strand& strand : cube->strands) {
      if (strand.is_finished) continue;
      cube->check_may_go_on(strand);
      stuck.emplace_back(cube.get(), &strand);
    }
  }
  auto* wait = llvm::find_if(stuck, [](auto one) { return isa<MbarrierWaitOp>(one.second->next); });
  auto [cube, strand] = wait != stuck.end() ? *wait : stuck.front();
  std::string message = "a deadlock: this " + cube->awaited_by(*strand);
  llvm::SmallDenseSet<Operation*> named{strand->next};
  for (const auto& [other_cube, other] : stuck) {
    if (named.insert(other->next).second)
      message += "; " + line_of(other->next) + ' ' + other_cube->awaited_by(*other);
  }
  cube->fault(strand->next, strand->active[0], message);
}

} // namespace cube::ir
