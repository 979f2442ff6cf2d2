#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// Runs the planes of one cube on one thread, and cuts their code at its barriers into phases.
///
/// Each plane remembers the barrier that it stopped at. A round takes every plane on from there to
/// its next barrier or to its end, and rounds repeat while some plane has stopped. So a barrier
/// needs no proof of uniform control flow, and a finished plane counts as arrived. A value that is
/// used in a later phase is kept in memory, once for each plane.
class Phases {
public:
  /// Without `has_barriers` this is a plain loop over the planes.
  Phases(llvm::IRBuilder<>& ir, unsigned planes, bool has_barriers)
      : ir_(ir), planes_(planes), has_barriers_(has_barriers && planes > 1) {}

  /// Emits `body(plane)` for each plane.
  void run(llvm::function_ref<void(IrValue plane)> body);
  /// Within `body`: lets the other planes catch up.
  void barrier();

  /// The start of this plane's part of `bytes` for each plane, taken from `scratch` at `used`.
  IrValue per_plane(llvm::IRBuilder<>& ir, IrValue scratch, uint64_t& used, uint64_t bytes) const;
  /// Once the function is complete: moves the values that cross a barrier to `scratch`.
  void spill(IrValue scratch, uint64_t& used) const;

private:
  void stop_at(unsigned state);

  llvm::IRBuilder<>& ir_;
  unsigned planes_;
  bool has_barriers_;
  IrValue plane_ = nullptr;
  IrValue state_ = nullptr;
  IrValue waiting_ = nullptr;
  llvm::SwitchInst* resume_ = nullptr;
};

} // namespace cube::ir
