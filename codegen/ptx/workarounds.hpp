#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cube::ir {

/// Rewrites the instructions that ptxas 13.0 gets wrong.
///
/// - If a float instruction wrote the register, it takes `st.b8 [a], %r` for a conversion of the
///   float's value. LLVM writes such stores for misaligned floats and after `bit_cast`.
/// - It does `neg.s16` and `abs.s16` in 32 bits, and then takes the result for a 16-bit value, so
///   -32768 becomes +32768.
std::string avoid_ptxas_faults(llvm::StringRef ptx);

} // namespace cube::ir
