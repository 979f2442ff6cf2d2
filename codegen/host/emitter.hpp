#pragma once

// A plane is one SIMD register, and the function loops over cubes and their planes. Here two
// planes may count as one; see `units_at_once`.
//
// A value that `Uniformity` finds regular is kept as one scalar, the first unit's. A varying one is
// a register with a lane for each unit. A cube vector is one such value for each of its lanes.
// Where units disagree on a branch or a loop, all of them go through it, and a mask says which are
// live. Idle units compute on, since no operation traps; they do not touch memory. A block runs
// only if one of its units is live, so uniform accesses need no mask.

#include "codegen/host/access.hpp"
#include "codegen/host/operations.hpp"
#include "codegen/host/phases.hpp"
#include "codegen/llvm/lines.hpp"
#include "codegen/llvm/pieces.hpp"
#include "ir/build.hpp"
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
  IrValues translate_any(Operation* op);
  IrValues translate(arith::ConstantOp op);
  IrValues translate(SplatOp op);
  IrValues translate(ExtractOp op);
  IrValues translate(ConcatOp op);
  IrValues translate(CubePosOp op);
  IrValues translate(CubeCountOp op);
  IrValues translate(BallotOp op);
  IrValues translate(ShuffleOp op);
  IrValues translate(BarrierOp op);
  IrValues translate(PrintOp op);

  // Branches, loops and calls; see control.cpp

  /// True only if `condition` holds for every unit, and nearly always then.
  IrValue surely_all(Value condition, unsigned depth = 0);
  IrValues emit_side(scf::IfOp op, Block* side);
  IrValues translate(scf::IfOp op);
  IrValues translate_masked(scf::IfOp op);
  IrValues translate(LoopOp op);
  /// The loop runs until no unit is `going`. Besides the carried values it carries that mask and
  /// the results, which stop changing for a unit that has left.
  IrValues translate_masked(LoopOp op, IrValues results, ArrayRef<IrValue> carried, IrValue going);
  IrValues translate(CallOp op);

  // Cubes and phases; see cubes.cpp

  /// The end of a phase's loop, where its values can still be stored.
  struct PhaseEnd {
    llvm::Instruction* place;
    IrValue plane;
  };

  void emit_cubes();
  void enter_plane(IrValue plane);
  /// Finds the barriers and what lies around them. False if there are none, or units may disagree.
  bool find_meetings();
  [[nodiscard]] bool is_shared_by_all(Value value) const;
  [[nodiscard]] bool is_cheap(Value value, unsigned& spent) const;
  [[nodiscard]] bool is_cheap(Value value) const;
  /// Stores a plane's lanes of `value`, or loads them if none are given.
  IrValues move_home(Value value, IrValue plane, ArrayRef<IrValue> stored);
  IrValues recall(Value value, PhaseEnd made);
  IrValue busy_planes(ArrayRef<Operation*> run);
  /// At its end, `passed` become the values `to`, but for those that all units share.
  void emit_phase(ArrayRef<Operation*> run, ValueRange passed, ValueRange to);
  /// The same with `yielded`. Gives the lanes of the shared ones.
  IrValues emit_phases(Block& block, ValueRange to, ValueRange yielded);
  IrValues shared_among(ValueRange values, ValueRange like);
  void emit_meeting(Operation* op);

  // Memory; see memory.cpp

  IrValues translate(ArrayOp op);
  IrValues translate(ArrayMmaOp op);
  IrValues translate_access(Operation* op);
  IrValues access_guarded(Operation* op, const Access& access);
  /// `failed` is in the mask too, and is known to leave some unit out.
  enum class Guard : uint8_t { passed, in_mask, failed };
  IrValues access_any(Operation* op, const Access& access, Guard guard);
  IrValues access_once(Operation* op, const Access& access);
  /// Moves `width` lanes of the value, from lane `start` on.
  IrValues access_plane(Operation* op, const Access& access, PlaneAccess::Place place,
                        unsigned start, unsigned width);
  /// The arrays of a plane's units are interleaved scalar by scalar, so that a uniform index moves
  /// one register. Arrays that are read in several sizes lie one after the other instead.
  IrValues access_array(Operation* op, const Access& access, bool guard_varies);
  IrValues translate(SharedOp op);
  IrValues access_atomic(AtomicOp op);

  // Units that each walk a row; see walks.cpp

  struct LoopNest {
    Operation* innermost;
    Operation* outermost;
  };
  struct Walk {
    IrValue start;
    IrValue progress;
    /// Whether the start is the same through the outermost loop.
    bool is_whole = true;
  };

  std::optional<Walk> walk_of(Value offset, const LoopNest& loops, unsigned& steps);
  /// For a load of that kind. It also emits the prefetches.
  std::optional<PlaneAccess::Rows> rows_of(Operation* op, const Access& access);

  KernelOp kernel_;
  const TargetInfo& target_;
  bool cooperates_ = contains<SharedOp, BarrierOp, AtomicOp>(kernel_);
  unsigned units_;
  Uniformity spreads_;
  llvm::IRBuilder<> ir_;
  HostOperations operations_;
  llvm::Function* function_;
  Lines lines_;
  Phases phases_;
  Pieces pieces_;
  llvm::DenseMap<Value, SmallVector<IrValue, 1>> values_;
  llvm::DenseMap<Operation*, unsigned> interleaved_;
  std::optional<Uniformity> cube_spreads_;
  llvm::DenseSet<Operation*> meetings_;
  /// The planes' own values of phases that have ended, and where those lie that are stored.
  llvm::DenseMap<Value, PhaseEnd> earlier_;
  llvm::DenseMap<Value, uint64_t> homes_;
  /// Each function without a mask, and with one.
  llvm::DenseMap<std::pair<Operation*, unsigned>, llvm::Function*> callees_;
  /// The scratch memory, while a function is emitted.
  IrValue callee_scratch_ = nullptr;
  /// Where all `mma`s work in the scratch memory, since no two run at once.
  uint64_t mma_scratch_ = 0;
  IrValues counts_;
  /// For each `Axis`.
  IrValues cube_pos_;
  IrValue first_unit_ = nullptr;
  /// The live units, or null if all are.
  IrValue mask_ = nullptr;
};

} // namespace cube::ir
