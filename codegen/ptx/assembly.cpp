#include "codegen/ptx/assembly.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>

namespace cube::ir {
namespace {

std::string name_of(size_t operand) { return "${" + std::to_string(operand) + '}'; }

std::string in_braces(const SmallVector<std::string>& names) {
  return '{' + llvm::join(names, ", ") + '}';
}

llvm::CallInst* call_assembly(llvm::IRBuilder<>& ir, StringRef text, StringRef constraints,
                              ArrayRef<llvm::Type*> results, ArrayRef<IrValue> operands,
                              bool has_effects) {
  llvm::Type* result = ir.getVoidTy();
  if (!results.empty())
    result = results.size() == 1 ? results[0] : llvm::StructType::get(ir.getContext(), results);
  const auto parameters =
      llvm::map_to_vector(operands, [](IrValue value) { return value->getType(); });
  return ir.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, parameters, false),
                                            text, constraints, has_effects),
                       operands);
}

} // namespace

llvm::CallInst* emit_pure_assembly(llvm::IRBuilder<>& ir, StringRef text, StringRef constraints,
                                   ArrayRef<llvm::Type*> results, ArrayRef<IrValue> operands) {
  llvm::CallInst* call =
      call_assembly(ir, text, constraints, results, operands, /*has_effects=*/false);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

IrValues emit_assembly(llvm::IRBuilder<>& ir, StringRef text, StringRef constraints,
                       ArrayRef<llvm::Type*> results, ArrayRef<IrValue> operands,
                       ArrayRef<llvm::Attribute> notes) {
  llvm::CallInst* call =
      call_assembly(ir, text, constraints, results, operands, /*has_effects=*/true);
  call->setConvergent();
  for (const llvm::Attribute note : notes) call->addFnAttr(note);
  IrValues values;
  for (unsigned i = 0; i < results.size(); ++i)
    values.push_back(results.size() == 1 ? call : ir.CreateExtractValue(call, i));
  return values;
}

std::string Assembly::name(IrValue value) {
  operands_.push_back(value);
  return name_of(results_ + operands_.size() - 1);
}

std::string Assembly::list(ArrayRef<IrValue> values) {
  SmallVector<std::string> names;
  for (IrValue value : values) names.push_back(name(value));
  return in_braces(names);
}

std::string Assembly::results() const {
  return in_braces(llvm::to_vector_of<std::string>(llvm::map_range(llvm::seq(results_), name_of)));
}

IrValues Assembly::emit(const std::string& text, ArrayRef<llvm::Attribute> notes) {
  SmallVector<std::string> constraints(results_, updated_.empty() ? "=&r" : "=r");
  for (IrValue operand : operands_) {
    const unsigned bits = operand->getType()->getIntegerBitWidth();
    constraints.emplace_back(bits == 1 ? "b" : bits == 16 ? "h" : bits == 32 ? "r" : "l");
  }
  for (size_t result = 0; result < updated_.size(); ++result)
    constraints.push_back(std::to_string(result));
  constraints.emplace_back("~{memory}");
  operands_.append(updated_);
  return emit_assembly(ir_, text, llvm::join(constraints, ","),
                       SmallVector<llvm::Type*>(results_, ir_.getInt32Ty()), operands_, notes);
}

} // namespace cube::ir
