// LLVM and the drivers take about the square of a kernel's size, and each is slow at other things.
// So a target has a count for each kind of work that it compiles within a minute, and a kernel's
// shares of those counts may add up to one. docs/performance.md says how they were measured.

#include "passes/cost.hpp"
#include "passes/passes.hpp"

#include <llvm/ADT/MapVector.h>

#include <numeric>

namespace cube::ir {
namespace {

struct Row {
  const char* name;
  /// For a CPU, CUDA, Vulkan, and Mesa's software driver.
  std::array<double, 4> most;
};

/// In the order of `Work`, and then the values.
constexpr auto limits = std::to_array<Row>({
    {"lanes of arithmetic", {400'000, 180'000, 170'000, 105'000}},
    {"divisions", {20'000, 6'000, 10'000, 4'000}},
    {"lanes of library math", {10'000, 1'200, 1'500, 1'000}},
    {"accesses", {30'000, 14'000, 13'500, 2'500}},
    {"accesses to arrays", {30'000, 10'000, 1'200, 10'000}},
    {"atomics", {20'000, 6'500, 10'000, 10'000}},
    {"branches", {40'000, 20'000, 15'000, 4'500}},
    {"loops", {10'000, 3'000, 2'200, 3'000}},
    // Vulkan has none left.
    {"calls", {8'000, 8'000, 8'000, 8'000}},
    {"barriers", {4'000, 30'000, 30'000, 1'200}},
    {"steps of plane operations", {50'000, 50'000, 30'000, 10'000}},
    {"values that are needed at once", {20'000, 6'000, 3'000, 15'000}},
});

size_t column_of(const TargetInfo& target) {
  if (target.backend == TargetInfo::Backend::spirv) return target.vulkan.is_mesa_software ? 3 : 2;
  return target.backend == TargetInfo::Backend::ptx ? 1 : 0;
}

using Counts = std::array<double, limits.size()>;

/// What an operation counts as, where it is quicker or slower than most of its kind.
double weight_of(Operation* op, Work kind, const TargetInfo& target) {
  if (kind == Work::array_access)
    return constant_of(Access::of(op)->offset) ? 1.0 / 16 : 1; // NOLINT(*-optional-access)
  if (kind > Work::math) return 1;
  if (op->hasTrait<mlir::OpTrait::ConstantLike>() || op->getNumResults() == 0) return 0;
  const Type type = op->getResult(0).getType();
  if (kind != Work::arithmetic) {
    if (lane_bits(type) == 64) return 2;
    return isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::RsqrtOp, math::TanhOp>(
               op)
               ? 0.25
               : 1;
  }
  // ptxas is far slower at a long chain of integers if that lies in a loop.
  if (target.backend == TargetInfo::Backend::ptx)
    return !is_float(type) && op->getParentOfType<LoopOp>() ? 2 : 1;
  if (!is_float(type)) return 1;
  // A float is hidden as an integer, and a narrow one is rounded with integer arithmetic.
  if (isa<OpaqueOp>(op)) return lane_bits(type) == 64 ? 5 : 3;
  const bool rounds = isa<CastOp, arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op);
  return rounds && lane_bits(type) < 32 ? 8 : 1;
}

/// The most lanes that have been computed and are still to be used, in the order of the text.
uint64_t most_live(KernelOp kernel) {
  llvm::DenseMap<Value, size_t> uses_left;
  uint64_t live = 0;
  uint64_t most = 0;
  for_each_operation(kernel, [&](Operation* op) {
    for (const Value operand : op->getOperands()) {
      const auto entry = uses_left.find(operand);
      if (entry == uses_left.end() || --entry->second != 0) continue;
      live -= width_of(operand);
      uses_left.erase(entry);
    }
    if (op->hasTrait<mlir::OpTrait::ConstantLike>()) return;
    for (const Value result : op->getResults()) {
      if (result.use_empty()) continue;
      uses_left[result] = result.getNumUses();
      live += width_of(result);
    }
    most = std::max(most, live);
  });
  return most;
}

Counts counts_of(KernelOp kernel, const TargetInfo& target) {
  constexpr double loops_for_a_function = 2;
  Counts counts{};
  for_each_operation(kernel, [&](Operation* op) {
    const auto [kind, number] = work_of(op);
    counts.at(static_cast<size_t>(kind)) +=
        static_cast<double>(number) * weight_of(op, kind, target);
    if (isa<FunctionOp>(op)) counts.at(static_cast<size_t>(Work::loop)) += loops_for_a_function;
  });
  counts.back() = static_cast<double>(most_live(kernel));
  return counts;
}

/// The line that has the most work of this row's kind.
mlir::Location heaviest_line(KernelOp kernel, size_t row) {
  llvm::MapVector<mlir::Location, uint64_t> lines;
  lines[kernel.getLoc()] = 0;
  for_each_operation(kernel, [&](Operation* op) {
    const auto [kind, number] = work_of(op);
    if (static_cast<size_t>(kind) == row) lines[op->getLoc()] += number;
  });
  return llvm::max_element(lines, llvm::less_second())->first;
}

} // namespace

LogicalResult check_size(KernelOp kernel, const TargetInfo& target) {
  const Counts counts = counts_of(kernel, target);
  Counts shares{};
  for (auto [share, count, row] : llvm::zip(shares, counts, limits))
    share = count / row.most.at(column_of(target));
  const double all = std::accumulate(shares.begin(), shares.end(), 0.0);
  if (all <= 1) return mlir::success();
  const auto largest = static_cast<size_t>(llvm::max_element(shares) - shares.begin());
  return mlir::emitError(heaviest_line(kernel, largest))
         << llvm::formatv("this kernel has {0:P0} of the size that {1} compiles in a minute, and "
                          "{2:P0} for its {3:F0} {4} alone, of which this line makes the most; "
                          "write long loops with cube_for, and helpers with cube_function",
                          all, target.name, shares.at(largest), counts.at(largest),
                          limits.at(largest).name)
                .str();
}

} // namespace cube::ir
