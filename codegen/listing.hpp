#pragma once

// A kernel's readable forms, with the C++ line that each row came from.

#include "ir/dialect.hpp"

namespace llvm {
class Module;
} // namespace llvm

namespace cube::ir {

struct SourceLine {
  /// As `plain_name` gives it.
  std::string file;
  /// 0 if it is unknown.
  unsigned number = 0;
};

struct Row {
  std::string text;
  SourceLine source;
};

using Listing = std::vector<Row>;

/// A file's name with `?` for all that an assembler could take for more than a name.
std::string plain_name(StringRef file);
SourceLine source_of(mlir::Location loc);

// These leave out the rows that only give lines.
Listing listing_of(Operation* root);
Listing listing_of(const llvm::Module& module);
/// Of PTX, or of a CPU's.
Listing listing_of_assembly(StringRef text);
Listing listing_of_spirv(StringRef text);

} // namespace cube::ir
