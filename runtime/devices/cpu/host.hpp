#pragma once

// What the devices that run on the host's processor share.

#include "ir/float_mode.hpp"

#include <memory>
#include <string>

namespace cube::detail {

inline constexpr std::size_t host_alignment = 64;

/// Aligned memory. Throws an `Error` that names `device` if there is none.
std::shared_ptr<void> allocate_host(std::size_t bytes, const std::string& device);

} // namespace cube::detail
