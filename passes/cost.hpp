#pragma once

// What an operation costs to compile, in plain additions. Limits and the splitting of large kernels
// go by this, since a load or a library function takes LLVM and the drivers many times as long.

#include "ir/dialect.hpp"

namespace cube::ir {

/// Whether it is `exp`, `sin` or another function that takes many instructions.
bool is_library_function(Operation* op);

/// Kinds of operation that take alike long to compile.
enum class Work : uint8_t {
  arithmetic,
  division,
  math,
  access,
  array_access,
  atomic,
  branch,
  loop,
  call,
  barrier,
  plane_step
};

/// An operation's kind, and how many of that it counts as.
std::pair<Work, uint64_t> work_of(Operation* op);

/// Without the operations in its regions. Each lane counts, as it will once vectors are split.
uint64_t own_cost(Operation* op);
uint64_t total_cost(Operation* root);

/// Whether it has matrices, asynchronous work or inline PTX. Its author counts registers, so the
/// compiler keeps its loops, addresses and loads as they are written.
inline bool is_tuned(KernelOp kernel) { return any_operation(kernel, is_intrinsic); }

/// The largest cost that the passes take on. `check_size` then applies the target's own limit.
inline constexpr uint64_t most_operations = 400'000;

/// How much a pass may grow a kernel to make it faster. A large kernel gets nothing.
class Allowance {
public:
  explicit Allowance(KernelOp kernel) : left_(largest - std::min(largest, total_cost(kernel))) {}

  bool take(uint64_t cost) {
    if (cost > left_) return false;
    left_ -= cost;
    return true;
  }

private:
  static constexpr uint64_t largest = 14'000;
  uint64_t left_;
};

} // namespace cube::ir
