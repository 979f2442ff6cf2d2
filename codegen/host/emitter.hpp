#pragma once

// A plane is one SIMD register, and the function loops over cubes and their planes.
//
// A value that `Uniformity` finds regular is kept as one scalar, the first unit's. A varying one is
// a register with a lane for each unit. A cube vector is one such value for each of its lanes.
// Where units disagree on a branch or a loop, all of them go through it, and a mask says which are
// live. Idle units compute on, since no operation traps; they do not touch memory. A block runs
// only if one of its units is live, so uniform accesses need no mask.

#include "codegen/host/access.hpp"
#include "codegen/host/operations.hpp"
#include "codegen/host/phases.hpp"
#include "passes/uniformity.hpp"

namespace cube::ir {

class HostEmitter {
public:
  HostEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module);

  /// Emits the function, and gives the scratch memory that it needs.
  uint64_t emit();

private:
  // In the order of `HostEntry`.
  enum Argument : uint8_t { slots, cube_count, first_cube, last_cube, scratch, shared };

  llvm::Function* declare(llvm::Module& module);
  void load_arguments();

  // Forms of values

  IrValue splat(IrValue scalar);
  /// The register `first + unit * stride`.
  IrValue spread_out(IrValue first, int64_t stride);
  /// A value's lanes, as registers if `varying`, else as they are kept.
  IrValues get(Value value, bool varying);
  IrValue scalar(Value value);
  IrValue wide(Value value);
  /// The lanes of all `values`, each in the form of its counterpart in `like`.
  IrValues gather(ValueRange values, ValueRange like);
  void scatter(ValueRange values, ArrayRef<IrValue> lanes);
  IrValue live_and(IrValue condition);
  /// The mask as a register, even if all units are live.
  IrValue live();

  // Operations

  void emit(Block& block);
  IrValues emit(Operation* op);
  IrValues translate(arith::ConstantOp op);
  IrValues translate(SplatOp op);
  IrValues translate(ExtractOp op);
  IrValues translate(ConcatOp op);
  IrValues translate(CubePosOp op);
  IrValues translate(CubeCountOp op);
  IrValues emit_side(scf::IfOp op, Block* side);
  IrValues translate(scf::IfOp op);
  IrValues translate(LoopOp op);
  /// The loop runs until no unit is live. Besides the carried values it carries the mask and the
  /// results, which stop changing for a unit that has left.
  IrValues translate_divergent(LoopOp op);
  IrValues translate(BallotOp op);
  IrValues translate(ShuffleOp op);
  IrValues translate(BarrierOp op);
  IrValues translate(PrintOp op);

  // Memory; see memory.cpp

  IrValues translate(ArrayOp op);
  IrValues translate_access(Operation* op);
  IrValues access_once(Operation* op, const Access& access);
  /// Moves `width` lanes of the value, from lane `start` on.
  IrValues access_plane(Operation* op, const Access& access, const PlaneAccess::Place& place,
                        unsigned start, unsigned width);
  /// The arrays of a plane's units are interleaved scalar by scalar, so that a uniform index moves
  /// one register. Arrays that are read in several sizes lie one after the other instead.
  IrValues access_array(Operation* op, const Access& access, bool guard_varies);
  IrValues translate(SharedOp op);
  IrValues access_atomic(AtomicOp op);

  KernelOp kernel_;
  unsigned units_;
  Uniformity spreads_;
  llvm::IRBuilder<> ir_;
  HostOperations operations_;
  Phases phases_;
  llvm::Function* function_;
  llvm::DenseMap<Value, IrValues> values_;
  llvm::DenseMap<Operation*, unsigned> interleaved_;
  uint64_t scratch_bytes_ = 0;
  IrValues counts_;
  IrValue cube_ = nullptr;
  IrValue first_unit_ = nullptr;
  /// The live units, or null if all are.
  IrValue mask_ = nullptr;
};

} // namespace cube::ir
