#pragma once

// An `rms_norm` inside another kernel.

#include "stdlib/reduce/line.hpp"

namespace cube::detail {

/// Row-major rows, and their plan for a cube of at least its `units`.
struct RowNorm {
  BOOST_HANA_DEFINE_STRUCT(RowNorm, (Inputs<f32>, input), (std::optional<Inputs<f32>>, weight),
                           (std::optional<Inputs<f32>>, bias), (LineSizes, sizes),
                           (Var<f32>, epsilon), (Comptime<u32>, turns));
};

LinePlan norm_plan(const Stream& stream, const LineShape& shape);

/// Throws unless a norm can take these.
void check_norm(const AnyAxis& input, const std::optional<AnyNumbers>& weight,
                const std::optional<AnyNumbers>& bias, f32 epsilon);

/// The whole cube computes all rows, with the bits of `rms_norm`. It calls `write(row, position,
/// lanes)` for each vector.
void normalize_rows(const RowNorm& norm,
                    const std::function<void(const Var<usize>&, const Var<usize>&,
                                             const Var<Vector<f32>>&)>& write);

} // namespace cube::detail
