#pragma once

// The untyped builder that the DSL calls. It appends to the kernel that this thread is tracing,
// and throws `Error` for what the language refuses.

#include <cube/ir/features.hpp>
#include <cube/ir/number.hpp>

#include <initializer_list>
#include <source_location>
#include <span>

namespace cube {

/// A matrix's part in `sums += left * right`: an operand, or the accumulator.
enum class MatrixUse : u32 { left, right, sums };

} // namespace cube

namespace cube::detail {

using Where = std::source_location;

/// Names something that the trace keeps: a variable, a place in memory or a lane of either.
struct Slot {
  u32 index = 0;
  /// The trace that made it; 0 for none.
  u32 trace = 0;
};

/// A traced value or a host number.
struct Operand {
  enum class Form : u8 { traced, product, number };
  Form form = Form::traced;
  Slot slot;
  Number number;
  /// Whether it stands for its value in the wider type that C++ computes it in.
  bool is_promoted = false;
};

/// What a slice is made of. Offset and length are variables, so slices can be assigned in loops.
struct SliceSlots {
  Slot memory;
  Slot offset;
  Slot length;
};

// clang-format off
enum class Op : u32 {
  add, sub, mul, div, rem, bit_and, bit_or, bit_xor, shift_left, shift_right,
  equal, not_equal, less, less_equal, greater, greater_equal,
  negate, invert, min, max, clamp, abs,
  // On integers of a fixed width
  count_ones, leading_zeros, trailing_zeros, reverse_bits, mul_hi, add_sat, sub_sat, dot4,
  byte_permute,
  // On floats
  fma, copysign, floor, ceil, trunc, round, round_even, isnan, isinf, isfinite, signbit, div_exact,
  mul_exact, sqrt, rsqrt, cbrt, hypot, exp, exp2, expm1, log, log2, log10, log1p, pow,
  sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh,
  erf, erfc, tgamma, lgamma, remainder,
};

// These have the order of their counterparts in the dialect, which mirrored_enums.cpp checks.
enum class Reduction : u32 { sum, product, min, max, all, any };
enum class Axis : u32 { x, y, z, all };
enum class Exit : u32 { iteration, loop, kernel, function };
enum class Sync : u32 { plane, cube, storage };
enum class Scan : u32 { total, inclusive, exclusive };
enum class Update : u32 {
  load, store, swap, compare_exchange, add, sub, min, max, bit_and, bit_or, bit_xor,
};

enum class Position : u32 { unit, cube, cube_count, absolute };
enum class Construct : u32 {
  if_body, else_body, switch_body, case_body, default_body, while_body, for_body, role_body,
  function_body, callback_body,
};
// clang-format on

/// Of all tables in a kernel. It is the size of CUDA's constant memory.
inline constexpr std::size_t most_constant_bytes = 65536;

namespace builder {

// Values

/// A zero, or outside a kernel a slot that names nothing.
CUBE_API Slot zero(DType type, Where where);
/// A new variable. The value widens to `type`, or is a number that must fit it.
CUBE_API Slot variable(DType type, Operand value, Where where);
/// Assigns, at the source line of `to` if that is an element, else of `from`.
CUBE_API void assign(Slot& to, Slot from);
/// Notes that a variable's name is gone. If a loop's next iteration needs it, the next call here
/// throws.
CUBE_API void drop(Slot slot) noexcept;
CUBE_API u32 width(Slot slot, Where where);
/// Gives a zero that no nested block has assigned yet the width of `like`.
CUBE_API void take_width(Slot zero, Slot like);
/// The place that `index` picks among variables, or among places in memory `stride` bytes apart.
CUBE_API Slot choice(std::span<const Slot> options, Operand index, std::size_t stride, Where where);
/// Storage that lasts as long as the trace. What follows it reads as slots that are refused.
CUBE_API void* allocate(std::size_t bytes, Where where);
/// Throws the `Error` for something that the language refuses.
[[noreturn]] CUBE_API void refuse(const std::string& message, Where where);

// Operations

/// Sets whether float operations may be approximate, and gives the old setting.
CUBE_API bool set_fast_math(bool on) noexcept;
/// Applies `op` to operands that are first brought to `type` and to one width.
CUBE_API Slot apply(Op op, DType type, std::initializer_list<Operand> operands, Where where);
/// Compares two traced integers of any types as the numbers that they are.
CUBE_API Slot compare_numbers(Op op, Operand left, Operand right, Where where);
/// Ends the time in which a product may fuse with a sum.
CUBE_API void end_fusion(Slot product) noexcept;
CUBE_API Slot select(DType type, Operand condition, Operand a, Operand b, Where where);
CUBE_API Slot cast(DType type, Operand value, Where where);
CUBE_API Slot bit_cast(DType type, Slot value, Where where);

// Promotions. These give a variable of `type` that also has C++'s value, in the type `wide`.

CUBE_API Slot promote(DType type, DType wide, Operand value, Where where);
CUBE_API void assign_promoted(Slot to, Slot from);
/// A comparison gives a plain `bool`.
CUBE_API Slot apply_promoted(Op op, DType type, DType wide, std::initializer_list<Operand> operands,
                             Where where);
CUBE_API Slot select_promoted(DType type, DType wide, Operand condition, Operand a, Operand b,
                              Where where);
/// `variable` for a loop's bound or a switch's value, which must not have wrapped.
CUBE_API Slot control_value(DType type, Operand value, Where where);

// Vectors

CUBE_API Slot splat(DType type, Operand value, i64 width, Where where);
CUBE_API Slot concat(DType type, std::span<const Operand> parts, Where where);
CUBE_API Slot lane(Slot vector, Operand index, Where where);
CUBE_API Slot reduce(Reduction reduction, Slot vector, Where where);

// Parameters, in the order in which their arguments were bound

CUBE_API Slot scalar_parameter(DType type);
CUBE_API SliceSlots buffer_parameter(DType type);

// Memory

CUBE_API SliceSlots array(DType type, i64 length, i64 width, Where where);
CUBE_API SliceSlots shared(DType type, i64 length, i64 width, Where where);
CUBE_API SliceSlots table(DType type, i64 width, std::string_view bytes, Where where);
/// Bytes that start where the hardware's swizzles repeat.
CUBE_API SliceSlots shared_tiles(i64 bytes, Where where);
CUBE_API SliceSlots copy_array(const SliceSlots& source, Where where);
CUBE_API void assign_array(const SliceSlots& to, const SliceSlots& from);
CUBE_API SliceSlots copy(const SliceSlots& slice, Where where);
CUBE_API void assign(SliceSlots& to, const SliceSlots& from);
CUBE_API Slot element(const SliceSlots& slice, Operand index, Where where);
/// The place of a `type` that lies `offset` bytes into an element.
CUBE_API Slot member(Slot element, std::size_t offset, DType type);
/// Adds `index < limit` to the element's guard.
CUBE_API void guard(Slot element, Operand index, u32 limit, Where where);
/// `index` as a `u32`, or zero if it is not below `limit`. The check device reports that.
CUBE_API Slot bounded(Operand index, u32 limit, Where where);
/// A `u64`: where the element lies in the device's memory, or in the cube's shared memory.
CUBE_API Slot address(Slot element, Where where);
CUBE_API Slot atomic(Update update, Slot element, Operand value, Operand expected, Where where);
CUBE_API SliceSlots subslice(const SliceSlots& slice, Operand begin, Operand end, Where where);
/// A row of a slice that has `rows * columns` elements, or no elements.
CUBE_API SliceSlots row(const SliceSlots& slice, Operand index, u32 rows, u32 columns, Where where);
CUBE_API SliceSlots window(const SliceSlots& slice, Operand begin, i64 count, Where where);
CUBE_API SliceSlots reinterpret(const SliceSlots& slice, DType type, i64 width, Where where);
CUBE_API SliceSlots unchecked(const SliceSlots& slice, Where where);
/// A `bool`: whether the slice starts at a multiple of its element's size, which is a power of 2.
CUBE_API Slot is_aligned(const SliceSlots& slice, Where where);
/// The same slice, for code that only runs if it `is_aligned`.
CUBE_API SliceSlots assume_aligned(const SliceSlots& slice, Where where);

// Topology

CUBE_API Slot position(Position position, Axis axis, Where where);
CUBE_API u32 cube_dim(Axis axis, Where where);
CUBE_API u32 cluster_dim(Axis axis, Where where);
CUBE_API Features features(Where where);

// Units that work together

CUBE_API void barrier(Sync scope, Where where);
/// Refuses if some units of a cube may have terminated, while others go on.
CUBE_API void require_whole_cube(Where where);
/// The check device reports a plane of which only a part is active.
CUBE_API void require_whole_plane(Where where);
CUBE_API Slot ballot(Operand vote, Where where);
CUBE_API Slot shuffle(Slot value, Slot source, Where where);
CUBE_API Slot plane_reduce(Scan scan, Reduction reduction, Slot value, Where where);

// Reaching outside

CUBE_API void print(std::string_view format, std::initializer_list<Operand> values, Where where);
CUBE_API void fail(std::string_view message, Where where);
/// Assigns the variables `results`.
CUBE_API void inline_ptx(std::string_view text, std::span<const Slot> results,
                         std::span<const Operand> values, Where where);

// Roles and clusters

CUBE_API void begin_role(i64 planes, i64 registers, Where where);
CUBE_API void end_role();
CUBE_API Slot plane_pos_role(Where where);
CUBE_API void sync_role(Where where);
CUBE_API void sync_cluster(Where where);
CUBE_API void keep_resident(i64 cubes, Where where);

// Control flow

struct Range {
  DType type;
  Operand begin;
  Operand end;
  Operand step;
  /// The `unroll` of a loop that leaves it to the compiler.
  static constexpr i64 any_copies = -2;
  /// Copies of the body: 0 for one per iteration.
  i64 unroll = any_copies;
  /// Whether `end` keeps a signed type, though the counter has none.
  bool has_signed_end = false;
};

CUBE_API void begin_if(Operand condition, Where where);
CUBE_API void begin_else();
CUBE_API void end_if();
/// Opens the block in which the right side of `&&` or `||` is traced.
CUBE_API void begin_short_circuit(bool is_and, Operand left, Where where);
CUBE_API Slot end_short_circuit(Operand right);
/// The condition follows, and goes to `begin_if`.
CUBE_API void begin_while(Where where);
CUBE_API void end_while();
/// Gives the counter.
CUBE_API Slot begin_for(const Range& range, Where where);
CUBE_API void end_for();
/// With `is_called`, the function is not inlined where that can be avoided.
CUBE_API void begin_function(bool is_called, Where where);
CUBE_API void end_function();
CUBE_API void exit(Exit kind, Where where);
/// `exit` for a `cube_break`, a `cube_continue` or a `cube_return`. `site` tells those of one file
/// apart.
CUBE_API void exit_as_written(Exit kind, u32 site, Where where);

// The C++ bodies of constructs. A kernel runs again with some of them skipped or repeated, and must
// then make the same calls.

/// Whether to run the body. `leave_body` follows either way.
CUBE_API bool enter_body(Construct construct, Where where);
/// Whether to run the body again.
CUBE_API bool leave_body();
/// Notes that C++ left the body of `construct` early. The next call here throws.
CUBE_API void abandon(Construct construct, Where where) noexcept;

} // namespace builder
} // namespace cube::detail
