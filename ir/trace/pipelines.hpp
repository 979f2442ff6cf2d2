#pragma once

// What the library's pipelines need of the tracer, beyond roles. A pipeline's producer is the last
// planes of the cube, so that the others keep their positions, and to them the cube ends before it.

#include <cube/ir/builder.hpp>

namespace cube::detail::builder {

/// Refuses a second pipeline, one inside a block, and a cube of several axes.
void declare_pipeline(Where where);

/// The tiles of a schedule of groups overlap, so each output must know the groups. The second
/// refuses one that does not, after the first.
void declare_groups(Where where);
void declare_store_without_groups(Where where);

/// The number of traced blocks that are open.
u32 block_depth(Where where);

/// While this is on, a variable from outside the current block that is read can never change again.
void freeze_reads(bool on, Where where);
/// Refuses a value that is computed from a unit's position.
void require_uniform(Slot value, Where where);

/// Opens the role of the last planes, which `end_role` closes. 0 `registers` leaves them.
void begin_producer(u32 planes, u32 registers, Where where);
/// The rest of the kernel is the role of the first planes. They are all, if there is no producer.
void begin_consumers(u32 planes, u32 registers, Where where);

/// Refuses the first assertion or `cube_terminate` that has been traced.
void require_no_end(const char* refusal, Where where);

} // namespace cube::detail::builder
