#pragma once

#include "codegen/compile.hpp"

namespace cube::ir {

/// PTX for an optimized kernel, launched as one-dimensional blocks. Its parameters are those of the
/// kernel. With `split_grid`, six u32 follow: this launch's first cube, then the whole grid's size.
Binary emit_ptx(KernelOp kernel, const TargetInfo& target, Observer observe);

} // namespace cube::ir
