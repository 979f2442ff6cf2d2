#pragma once

#include <cube/ir/error.hpp>

#include <string>
#include <string_view>

namespace mlir {
class Location;
class Operation;
} // namespace mlir

namespace cube::ir {

/// `kernel NAME (FILE:LINE): MESSAGE`, without the parts that are unknown.
std::string located(std::string_view kernel, std::string_view file, unsigned line,
                    std::string_view message);

/// The same for `loc` in the kernel that `op` is or is in.
std::string located(mlir::Operation* op, mlir::Location loc, std::string_view message);
/// The same for the line of `op`.
std::string located(mlir::Operation* op, std::string_view message);

/// `FILE:LINE`.
std::string line_of(mlir::Operation* op);

} // namespace cube::ir
