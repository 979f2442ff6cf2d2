#pragma once

#include <stdexcept>

/// Marks what libcube exports.
// An enum that an exported function takes has 32 bits. g++ may leave a narrower one's upper bits
// unset, where clang relies on them.
#define CUBE_API __attribute__((visibility("default")))

namespace cube {

/// Every failure: what was wrong, where in the user's source, and what to do.
class CUBE_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
  ~Error() override;
};

/// A fault of the compiler itself, not of the program that uses it.
class CUBE_API InternalError : public Error {
public:
  explicit InternalError(const std::string& what);
  ~InternalError() override;
};

} // namespace cube
