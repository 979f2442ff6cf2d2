#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cube::ir {

/// Rewrites each store of a register's low bits to cut them out first.
///
/// If a float instruction wrote the register, ptxas 13.0 takes `st.b8 [a], %r` for a conversion of
/// the float's value. LLVM writes such stores for misaligned floats and after `bit_cast`.
std::string cut_narrow_stores(llvm::StringRef ptx);

} // namespace cube::ir
