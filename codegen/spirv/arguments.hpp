#pragma once

// A kernel's arguments are push constants, or lie in a buffer whose address is pushed.

#include "codegen/compile.hpp"
#include "codegen/spirv/writer.hpp"

namespace cube::ir {

/// The slots after those of the kernel's parameters. The last two kinds have one for each axis.
enum ExtraSlot : uint8_t {
  zero_slot,
  spare_slot,
  first_cube_slot,
  cube_count_slot = 5,
  extra_slots = 8
};

/// Lays the arguments out in `binary`, and calls `take` with the bits of each that is used.
void read_arguments(SpirvWriter& out, KernelOp kernel, const TargetInfo& target, Binary& binary,
                    llvm::function_ref<void(unsigned slot, Value bits)> take);

} // namespace cube::ir
