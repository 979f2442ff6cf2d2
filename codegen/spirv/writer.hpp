#pragma once

#include "ir/build.hpp"

#include <mlir/Dialect/SPIRV/IR/SPIRVAttributes.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVTypes.h>

#include <set>

namespace cube::ir {

namespace spirv = mlir::spirv;

/// Writes a module of MLIR's SPIR-V dialect with one function. Operations are named by text, since
/// the header of their classes takes half a minute to compile.
class SpirvWriter : public Builder {
public:
  using Attributes = ArrayRef<mlir::NamedAttribute>;

  SpirvWriter(mlir::Location loc, StringRef entry);

  /// The operation `spirv.<name>`; gives its result. `result` may be null.
  Value op(StringRef name, Type result, ValueRange operands, Attributes attributes = {});

  template <class EnumAttr, class Enum>
  mlir::NamedAttribute attribute(StringRef name, Enum value) {
    return {name, EnumAttr::get(getContext(), value)};
  }

  Value constant(mlir::TypedAttr value);
  /// The low bits of `value` in every lane of an integer type.
  Value number(Type type, uint64_t value);
  Value word(uint64_t value) { return number(getI32Type(), value); }
  Value lane(Value vector, unsigned index);

  Value load(Value pointer, Attributes access = {});
  void store(Value pointer, Value value, Attributes access = {});
  Value element(Value pointer, Type type, Value index);
  /// A pointer to a new variable of the function.
  Value variable(Type type, mlir::ArrayAttr contents = nullptr);
  /// A pointer to the module's variable `name`, which is declared on first use.
  Value global(StringRef name, Type type, spirv::StorageClass storage);
  Value input(StringRef built_in, Type type);

  /// `otherwise` may be null.
  void when(Value condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise);
  /// Repeats `body` until it gives false.
  void repeat(llvm::function_ref<Value()> body);

  void need(spirv::Capability capability) { capabilities_.insert(capability); }
  void need(spirv::Extension extension) { extensions_.insert(extension); }
  void execution_mode(spirv::ExecutionMode mode, ArrayRef<int32_t> values);

  /// Ends the function, and gives the module.
  Operation* finish();

private:
  Operation* emit(StringRef name, Type result, ValueRange operands, Attributes attributes,
                  mlir::BlockRange successors = {}, bool has_region = false);
  SmallVector<Block*> construct(StringRef name, mlir::NamedAttribute control, size_t blocks);
  void jump(Block* target) { emit("Branch", {}, {}, {}, target); }
  void jump(Value condition, Block* yes, Block* no);

  mlir::OwningOpRef<Operation*> module_;
  Operation* function_;
  mlir::FlatSymbolRefAttr entry_;
  llvm::SetVector<mlir::Attribute> globals_;
  std::set<spirv::Capability> capabilities_;
  std::set<spirv::Extension> extensions_;
};

} // namespace cube::ir
