#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringRef.h>

namespace cube::detail {

/// Writes the line of a `cube.print` to the standard output. `next` gives each value's bits.
void print_line(llvm::StringRef format, llvm::function_ref<uint64_t()> next);

} // namespace cube::detail
