#pragma once

#include "ir/dialect.hpp"
#include "ir/specialization.hpp"

namespace cube::ir {

/// A kernel, with the context that it lives in. Each has its own, so threads share nothing.
struct Module {
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<KernelOp> kernel;
};

/// Runs `body`, and gives the kernel that its calls to the builder describe.
Module trace(const Specialization& specialization, llvm::function_ref<void()> body);

} // namespace cube::ir
