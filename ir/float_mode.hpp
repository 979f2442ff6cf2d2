#pragma once

#include <cfenv>

namespace cube::detail {

/// While it lives, this thread rounds to nearest and keeps subnormals, whatever the calling program
/// has set. Linking with `-ffast-math` is enough to change that for a whole process.
class DefaultFloatMode {
public:
  DefaultFloatMode() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultFloatMode() { fesetmode(&saved_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

private:
  femode_t saved_{};
};

} // namespace cube::detail
