#pragma once

// A call passes memory, and scalars of 32 or 64 bits. So no later pass has to rewrite one.

#include "ir/build.hpp"

namespace cube::ir {

/// One word for each lane. An index takes 32 bits if it `is_small`, which means under 2^31.
Values to_words(Builder& ops, Value value, bool is_small);
Value from_words(Builder& ops, ValueRange words, Type type);

} // namespace cube::ir
