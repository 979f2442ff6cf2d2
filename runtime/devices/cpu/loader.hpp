#pragma once

#include <memory>
#include <string>

namespace cube::detail {

/// Links an object file into this process, and gives the address of `entry`. The code lasts as long
/// as that does.
std::shared_ptr<void> load_object(const std::string& object, const std::string& entry);

} // namespace cube::detail
