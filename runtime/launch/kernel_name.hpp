#pragma once

#include <string>
#include <typeinfo>

namespace cube::detail {

/// A kernel's name as its author would write it, such as `blur<f16>`, from its `KernelTag`.
std::string kernel_name(const std::type_info& tag);
/// The type that is pointed to.
std::string type_name(const std::type_info& pointer);

} // namespace cube::detail
