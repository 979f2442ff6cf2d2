#pragma once

// From a bound call to compiled code. This is the slow path of a launch.

#include "ir/specialization.hpp"
#include "runtime/devices/backend.hpp"

#include <cube/runtime/launch.hpp>

namespace cube::detail {

std::shared_ptr<const Program>
build_program(const Call& call, const ir::Specialization& specialization, Backend& device);

Inspection build_inspection(const Call& call, const ir::Specialization& specialization,
                            const ir::TargetInfo& target);

} // namespace cube::detail
