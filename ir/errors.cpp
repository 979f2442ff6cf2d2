#include "ir/errors.hpp"
#include "ir/dialect.hpp"

namespace cube {

Error::~Error() = default;

InternalError::InternalError(const std::string& what)
    : Error("internal error, please report it: " + what) {}

InternalError::~InternalError() = default;

std::string ir::located(std::string_view kernel, std::string_view file, unsigned line,
                        std::string_view message) {
  std::string place = file.empty() ? "" : std::string(file) + ':' + std::to_string(line);
  if (!kernel.empty()) {
    place = "kernel " + std::string(kernel) + (place.empty() ? "" : " (" + place + ')');
  }
  return place + ": " + std::string(message);
}

std::string ir::located(Operation* op, mlir::Location loc, std::string_view message) {
  auto kernel = isa<KernelOp>(op) ? llvm::cast<KernelOp>(op) : op->getParentOfType<KernelOp>();
  const auto line = loc->findInstanceOf<mlir::FileLineColLoc>();
  if (!line) return located(kernel.getTitle(), "", 0, message);
  return located(kernel.getTitle(), line.getFilename().strref(), line.getLine(), message);
}

std::string ir::located(Operation* op, std::string_view message) {
  return located(op, op->getLoc(), message);
}

std::string ir::line_of(Operation* op) {
  const auto line = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return line ? line.getFilename().str() + ':' + std::to_string(line.getLine()) : "an unknown line";
}

} // namespace cube
