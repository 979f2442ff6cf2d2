#pragma once

#include "ir/cooperative_mma.hpp"

#include <cube/dsl/fragment.hpp>

namespace cube::detail {

/// `mma` on a driver's cooperative matrices, which take the operands' type.
void multiply_cooperatively(const ir::CooperativeMma& mma, const Fragment& left,
                            const Fragment& right, const Fragment& sums);

} // namespace cube::detail
