#pragma once

#include <cstdlib>
#include <string>

namespace cube::detail {

/// An environment variable's value; empty if it is not set.
inline std::string setting(const char* name) {
  const char* value = std::getenv(name); // NOLINT(concurrency-mt-unsafe): cube never sets one
  return value != nullptr ? value : "";
}

} // namespace cube::detail
