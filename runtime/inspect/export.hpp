#pragma once

// A compiled kernel as files that a program can run without cube.

#include "codegen/compile.hpp"

#include <cube/runtime/launch.hpp>

namespace cube::detail {

struct Inspected {
  std::string name;
  std::string ir;
  std::string optimized_ir;
  std::string code;
  /// What `save` writes, unless there is an obstacle.
  std::string bytes;
  std::string extension;
  std::string description;
  std::string obstacle;
};

/// Fills in what `save` needs. `kernel` has been compiled to `binary`.
void prepare_export(Inspected& inspected, const Call& call, ir::KernelOp kernel,
                    const ir::Binary& binary, const ir::TargetInfo& target);

} // namespace cube::detail
