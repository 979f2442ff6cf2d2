#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace llvm {
class Function;
} // namespace llvm

namespace cube::ir {

/// LLVM 22 turns a choice between two parameters into one `ld.param` from a chosen address, which
/// PTX allows only in a kernel. It does not if they have another use, so this gives them one.
void keep_parameters_loaded(llvm::Function& function);

/// LLVM 22 forgets the order of a load of an `i1`, which can then follow a later store. So it is
/// loaded as a byte.
void load_flags_as_bytes(llvm::Function& function);

/// Rewrites LLVM's PTX so that it avoids what ptxas 13.0 gets wrong.
///
/// - The hardware has no 16-bit registers, and ptxas keeps such values in halves of wider ones. It
///   can read the wrong half, or high bits that it never cleared. So every value is held, and all
///   integer arithmetic is done, in 32 bits.
/// - If a float instruction wrote the register, it takes `st.b8 [a], %r` for a conversion of the
///   float's value. LLVM writes such stores for misaligned floats and after `bit_cast`.
/// - It miscounts the iterations of a loop that ends when its counter wraps, so it may not unroll.
///   LLVM has done that already.
/// - It takes `selp.f32` of -1 and -0 for the conversion of an integer, which has no -0.
/// - It converts a `u32` to a float as if it were signed, if `ld.param` or `bfe` extended its sign.
std::string avoid_ptxas_faults(llvm::StringRef ptx);

} // namespace cube::ir
