#pragma once

#include <string>

namespace cube::detail {

/// Links an object file into this process for good, and gives the address of `entry`.
void* load_object(const std::string& object, const std::string& entry);

} // namespace cube::detail
