#pragma once

// Most passes have nothing to do in most kernels. So one walk notes what is there, and serves all
// passes up to the next that runs.

#include "ir/dialect.hpp"

namespace cube::ir {

/// The kinds of operations and the types of values in a kernel, as it was when this was made.
class Census {
public:
  explicit Census(KernelOp kernel);

  template <class... Ops>
  [[nodiscard]] bool has() const {
    return llvm::any_of(kinds_, [](mlir::OperationName kind) {
      return ((kind.getTypeID() == mlir::TypeID::get<Ops>()) || ...);
    });
  }
  [[nodiscard]] bool has_math() const;
  [[nodiscard]] bool has_vectors() const;
  [[nodiscard]] bool has_narrow_floats() const;

private:
  llvm::SmallDenseSet<mlir::OperationName, 64> kinds_;
  llvm::SmallDenseSet<Type, 16> types_;
};

} // namespace cube::ir
