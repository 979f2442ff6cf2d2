#pragma once

#include <cube/ir/error.hpp>

#include <cstdlib>
#include <string>

namespace cube::detail {

/// An environment variable's value; empty if it is not set.
inline std::string setting(const char* name) {
  const char* value = std::getenv(name); // NOLINT(concurrency-mt-unsafe): cube never sets one
  return value != nullptr ? value : "";
}

/// Whether a variable that is a switch is on.
inline bool is_set(const char* name) {
  const std::string value = setting(name);
  if (value.empty() || value == "0" || value == "1") return value == "1";
  throw Error(name + (" is " + value) + ", not 0 or 1");
}

} // namespace cube::detail
