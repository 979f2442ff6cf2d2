#include "codegen/llvm/lines.hpp"
#include "codegen/listing.hpp"

#include <llvm/IR/DIBuilder.h>

namespace cube::ir {

Lines::Lines(KernelOp kernel, const TargetInfo& target, llvm::Function& function) {
  const SourceLine start = source_of(kernel.getLoc());
  if (!target.has_lines || start.number == 0) return;
  llvm::Module& module = *function.getParent();
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  builder_ = std::make_unique<llvm::DIBuilder>(module);
  llvm::DIFile* file = builder_->createFile(start.file, "");
  // With more than directives, ptxas would stop optimizing.
  builder_->createCompileUnit(llvm::dwarf::DW_LANG_C_plus_plus, file, "cube", /*isOptimized=*/true,
                              "", 0, "", llvm::DICompileUnit::DebugDirectivesOnly);
  function_ = describe(kernel, function);
}

llvm::DISubprogram* Lines::describe(Operation* op, llvm::Function& function) {
  if (!builder_) return nullptr;
  const SourceLine start = source_of(op->getLoc());
  llvm::DIFile* file = builder_->createFile(start.file, "");
  function.setSubprogram(builder_->createFunction(
      file, function.getName(), "", file, start.number,
      builder_->createSubroutineType(builder_->getOrCreateTypeArray({})), start.number,
      llvm::DINode::FlagZero,
      llvm::DISubprogram::SPFlagDefinition | llvm::DISubprogram::SPFlagOptimized));
  return function.getSubprogram();
}

Lines::~Lines() {
  if (builder_) builder_->finalize();
}

llvm::DebugLoc Lines::location_of(Operation* op) {
  const SourceLine line = source_of(op->getLoc());
  llvm::DIScope* scope = function_;
  if (line.number != 0 && line.file != function_->getFilename())
    scope = builder_->createLexicalBlockFile(function_, builder_->createFile(line.file, ""));
  return llvm::DILocation::get(function_->getContext(), line.number, 0, scope);
}

} // namespace cube::ir
