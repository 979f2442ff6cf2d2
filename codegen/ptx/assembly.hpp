#pragma once

// Instructions that LLVM takes as text.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// Its results depend on its operands alone. LLVM may merge or drop it, but does not run it on a
/// path that lacks it.
llvm::CallInst* emit_pure_assembly(llvm::IRBuilder<>& ir, StringRef text, StringRef constraints,
                                   ArrayRef<llvm::Type*> results, ArrayRef<IrValue> operands);

/// It does not move, and a warp reaches it as it stands. `notes` become attributes of the call.
IrValues emit_assembly(llvm::IRBuilder<>& ir, StringRef text, StringRef constraints,
                       ArrayRef<llvm::Type*> results, ArrayRef<IrValue> operands,
                       ArrayRef<llvm::Attribute> notes = {});

/// Collects the integer operands of instructions that may read and write any memory.
class Assembly {
public:
  /// The results are so many new words.
  explicit Assembly(llvm::IRBuilder<>& ir, size_t results = 0) : ir_(ir), results_(results) {}
  /// The results stay in the registers of these words.
  Assembly(llvm::IRBuilder<>& ir, ArrayRef<IrValue> updated)
      : ir_(ir), results_(updated.size()), updated_(updated) {}

  /// The name of a new operand.
  std::string name(IrValue value);
  /// `{$4, $5}`.
  std::string list(ArrayRef<IrValue> values);
  [[nodiscard]] std::string results() const;

  IrValues emit(const std::string& text, ArrayRef<llvm::Attribute> notes = {});

private:
  llvm::IRBuilder<>& ir_;
  size_t results_;
  IrValues updated_;
  IrValues operands_;
};

} // namespace cube::ir
