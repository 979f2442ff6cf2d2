#pragma once

#include <cube/ir/error.hpp>

#include <string>
#include <string_view>

namespace cube::ir {

/// `kernel NAME (FILE:LINE): MESSAGE`, without the parts that are unknown.
std::string located(std::string_view kernel, std::string_view file, unsigned line,
                    std::string_view message);

} // namespace cube::ir
