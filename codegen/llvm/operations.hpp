#pragma once

#include "codegen/llvm/upstream.hpp"
#include "ir/dialect.hpp"
#include "passes/target_info.hpp"

namespace cube::ir {

using IrValue = llvm::Value*;
using IrValues = SmallVector<IrValue, 4>;

/// Translates the operations that work lane by lane. The lanes are those of a vector on a GPU, and
/// the units of a plane on a CPU.
class Operations {
public:
  Operations(llvm::IRBuilder<>& builder, const TargetInfo& target)
      : ir_(builder), target_(target) {}
  virtual ~Operations() = default;
  Operations(const Operations&) = delete;
  Operations& operator=(const Operations&) = delete;

  /// `lanes` of `like`'s element. A narrow float that the target only stores is an integer.
  llvm::Type* type(Type like, unsigned lanes);
  llvm::Type* type(Type exact) { return type(exact, width_of(exact)); }
  /// The value of a scalar constant, or of each lane of a vector.
  SmallVector<llvm::Constant*> constant_lanes(arith::ConstantOp op);
  IrValue emit(Operation* op, ArrayRef<IrValue> x, unsigned lanes);

protected:
  /// Calls the function that `<cmath>` calls `name`, on f32 or f64.
  virtual IrValue call_library(Operation* op, StringRef name, ArrayRef<IrValue> x) = 0;
  /// Truncates and saturates; NaN gives 0.
  virtual IrValue float_to_integer(IrValue value, llvm::Type* to, bool is_signed) = 0;
  /// An operation that the target has an instruction of its own for; else null.
  virtual IrValue emit_native(Operation* /*op*/, ArrayRef<IrValue> /*x*/, unsigned /*lanes*/) {
    return nullptr;
  }

  /// A function without effects, from `operands` values of `type` to one.
  llvm::FunctionCallee declare_pure(StringRef symbol, llvm::Type* type, size_t operands);

  llvm::IRBuilder<>& ir_;
  const TargetInfo& target_;

private:
  llvm::Type* float_type(Type like, unsigned lanes);
  IrValue cast(CastOp op, IrValue value, unsigned lanes);
  IrValue builtin(BuiltinOp op, ArrayRef<IrValue> x);
};

/// The language's `min` or `max` of floats, from comparisons.
IrValue emit_extreme(llvm::IRBuilder<>& ir, bool is_min, IrValue a, IrValue b);

/// Appends a block to the function that `ir` is in.
llvm::BasicBlock* new_block(llvm::IRBuilder<>& ir, const llvm::Twine& name);

/// Emits `if (condition) then() else otherwise()` and merges what the two give.
IrValues emit_branch(llvm::IRBuilder<>& ir, IrValue condition, llvm::function_ref<IrValues()> then,
                     llvm::function_ref<IrValues()> otherwise);

/// The same, for a condition that nearly always holds.
IrValues emit_likely(llvm::IRBuilder<>& ir, IrValue condition, llvm::function_ref<IrValues()> then,
                     llvm::function_ref<IrValues()> otherwise);

/// Emits `body` under `condition`, if there is one. Its values are zero where it did not run.
IrValues emit_guarded(llvm::IRBuilder<>& ir, IrValue condition,
                      llvm::function_ref<IrValues()> body);

/// Emits a loop that runs at least once. `body` replaces the carried values by their next ones,
/// and gives whether to go on. The result is the last carried values.
IrValues emit_loop(llvm::IRBuilder<>& ir, IrValues inits,
                   llvm::function_ref<IrValue(IrValues&)> body);

/// Emits `body(i)` for each `i` from `first` up to `last`, which must be more.
void emit_count(llvm::IRBuilder<>& ir, IrValue first, IrValue last,
                llvm::function_ref<void(IrValue)> body);

} // namespace cube::ir
