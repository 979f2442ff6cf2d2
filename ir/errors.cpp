#include "ir/errors.hpp"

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

} // namespace cube
