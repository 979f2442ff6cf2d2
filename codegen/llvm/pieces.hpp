#pragma once

// LLVM and ptxas take about the square of a function's size. So in a large kernel, each long run of
// operations moves to a function of its own before LLVM looks at it.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

class Pieces {
public:
  /// With a `piece_cost` of 0, no kernel is split. An operation that `stays` in the function around
  /// it ends a piece, and so does any that holds such a one.
  Pieces(KernelOp kernel, llvm::IRBuilder<>& ir, uint64_t piece_cost, bool (*stays)(Operation*));

  [[nodiscard]] bool splits() const { return splits_; }

  /// Calls `emit` for each of `operations`, and notes where the pieces lie.
  void emit(ArrayRef<Operation*> operations, llvm::function_ref<void(Operation*)> emit);
  /// The same for a block, without its terminator.
  void emit(Block& block, llvm::function_ref<void(Operation*)> emit);
  /// Once all functions are complete, moves the pieces out. Each writes its results through one
  /// pointer if it `joins_results`, or else through one for each.
  void extract(bool joins_results);

private:
  /// It starts at `first`, and has the blocks on the way to `after`.
  struct Piece {
    llvm::BasicBlock* first;
    llvm::BasicBlock* after;
  };

  llvm::BasicBlock* begin_block();

  llvm::IRBuilder<>& ir_;
  uint64_t piece_cost_;
  bool splits_;
  llvm::DenseSet<Operation*> staying_;
  /// Inner ones come first.
  std::vector<Piece> pieces_;
  /// The cost of all that has been emitted and is in no piece.
  uint64_t cost_ = 0;
};

} // namespace cube::ir
