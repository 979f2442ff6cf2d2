#pragma once

// NVIDIA's math library, embedded when cube is built.

namespace llvm {
class Module;
} // namespace llvm

namespace cube::ir {

bool has_libdevice();

/// Gives the module's `__nv_` functions their bodies.
void link_libdevice(llvm::Module& module);

} // namespace cube::ir
