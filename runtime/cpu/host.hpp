#pragma once

// What the devices that run on the host's processor share.

#include <cfenv>
#include <memory>
#include <string>

namespace cube::detail {

inline constexpr std::size_t host_alignment = 64;

/// Aligned memory. Throws an `Error` that names `device` if there is none.
std::shared_ptr<void> allocate_host(std::size_t bytes, const std::string& device);

/// The language's rounding and subnormals, whatever the calling program has set.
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
