#pragma once

// Narrow floats to and from f32, with integer operations. Codes are in i32 lanes.

#include "ir/build.hpp"

#include <cube/ir/narrow_float.hpp>

namespace cube::ir {

using cube::detail::FloatFormat;

Value decode_float(Builder& ops, Value code, const FloatFormat& format);
/// Rounds to nearest even.
Value encode_float(Builder& ops, Value value, const FloatFormat& format);

Value decode_float(Builder& ops, Value code, Encoding encoding);
Value encode_float(Builder& ops, Value value, Encoding encoding);

} // namespace cube::ir
