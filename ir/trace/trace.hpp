#pragma once

#include "ir/dialect.hpp"
#include "ir/specialization.hpp"

namespace cube::ir {

struct Transcript;

/// A kernel, with the context that it lives in. Each has its own, so threads share nothing.
struct Module {
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<KernelOp> kernel;
  std::shared_ptr<const Transcript> transcript;
};

/// Runs `body`, and gives the kernel that its calls to the builder describe. It then runs `body`
/// several more times, to refuse host state that one trace cannot follow.
Module trace(const Specialization& specialization, llvm::function_ref<void()> body);

/// Runs `kernel`, and gives whether it makes the calls of `transcript`.
bool is_unchanged(const Transcript& transcript, llvm::function_ref<void()> kernel);
/// The same, but throws if it does not.
void check_unchanged(const Transcript& transcript, llvm::function_ref<void()> kernel);

} // namespace cube::ir
