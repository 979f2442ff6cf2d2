#pragma once

#include "codegen/compile.hpp"
#include "codegen/llvm/upstream.hpp"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace cube::ir {

/// An LLVM module, and the optimizer and code generator of its target.
class Machine {
public:
  Machine(const TargetInfo& target, StringRef name);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  llvm::Module& module() { return *module_; }

  /// Verifies and optimizes the module, and shows it before and after.
  void optimize(Observer observe);
  /// LLVM's strength reduction of straight code saves a few instructions, and takes the square of a
  /// function's size. It is left out for a large one, unless that `is_tuned`.
  std::string assembly(bool is_tuned = false);
  std::string object();

private:
  std::string generate(llvm::Module& module, bool as_text, bool is_tuned);

  llvm::LLVMContext context_;
  std::string problem_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::Module> module_;
};

/// Makes LLVM's targets known to it, once.
void initialize_llvm();

} // namespace cube::ir
