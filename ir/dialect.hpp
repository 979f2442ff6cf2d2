#pragma once

#include "ir/upstream.hpp"

#include <cube/ir/elements.hpp>

namespace cube::ir {
class NextOp;
class FunctionOp;
} // namespace cube::ir

#include <cube_dialect.h.inc>
#include <cube_enum.h.inc>
#define GET_TYPEDEF_CLASSES
#include <cube_typedef.h.inc>
#define GET_OP_CLASSES
#include <cube_op.h.inc>

namespace cube::ir {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace scf = mlir::scf;
using llvm::APFloat;
using llvm::APInt;
using llvm::ArrayRef;
using llvm::dyn_cast;
using llvm::isa;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Block;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;

/// The number of lanes; 1 for a scalar.
unsigned width_of(Type type);
inline unsigned width_of(Value value) { return width_of(value.getType()); }

/// The type of `width` lanes of `like`'s element.
Type with_width(Type like, unsigned width);

inline Type element_of(Type type) { return mlir::getElementTypeOrSelf(type); }
inline Type element_of(Value value) { return element_of(value.getType()); }
inline bool is_float(Type type) { return isa<mlir::FloatType>(element_of(type)); }

/// Bits in one lane. An `index` has 64.
unsigned lane_bits(Type type);
inline unsigned bytes_of(Type type) { return lane_bits(type) / 8 * width_of(type); }

/// The value of an integer constant whose lanes are all alike.
std::optional<APInt> constant_of(Value value);
bool is_constant(Value value, uint64_t expected);

/// `cube.cast` of one lane's bits.
APInt cast_bits(const APInt& bits, Type from, Type to, bool is_signed);

/// Whether `test` holds for `root` or an operation in it. Outer ones come first, and none may
/// change.
template <class Test>
bool any_operation(Operation* root, const Test& test) {
  return root
      ->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
        return test(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// Outer operations come first, and `visit` must not add, move or erase any.
template <class Visit>
void for_each_operation(Operation* root, const Visit& visit) {
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) { visit(op); });
}

/// Whether `root` holds an operation of one of these types.
template <class... Ops>
bool contains(Operation* root) {
  return any_operation(root, [](Operation* op) { return isa<Ops...>(op); });
}

/// Whether it is a barrier that makes planes wait for each other.
bool is_cube_barrier(Operation* op);
bool has_cube_barrier(KernelOp kernel);

unsigned cubes_in_cluster(KernelOp kernel);

/// Whether it belongs to work that goes on while a plane does something else: TMA, wgmma,
/// mbarriers, roles and clusters.
bool is_asynchronous(Operation* op);
/// Whether it is such an operation, or another that passes cannot see into. Its results may differ
/// between units, and it may need all units of a plane.
bool is_intrinsic(Operation* op);

bool is_async_store(Operation* op);

/// Whether some operation writes to `memory`.
bool is_written(Value memory);

/// An offset as the rest and a constant that is added last, which an instruction can take as its
/// displacement. The rest may be a little below zero.
std::pair<Value, uint64_t> split_displacement(Value offset);

/// What loads, stores and atomics have in common.
struct Access {
  Value memory;
  Value offset;
  /// Holds no operand, or the guard.
  mlir::MutableOperandRange guard_operand;
  Type type;
  unsigned align;

  static std::optional<Access> of(Operation* op);
  [[nodiscard]] Value guard() const {
    return guard_operand.empty() ? Value() : guard_operand[0].get();
  }
  [[nodiscard]] Space space() const { return llvm::cast<MemoryType>(memory.getType()).getSpace(); }
};

} // namespace cube::ir
