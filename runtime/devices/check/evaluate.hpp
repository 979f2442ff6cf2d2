#pragma once

#include "ir/dialect.hpp"

#include <functional>

namespace cube::ir {

/// Computes one lane. Each value is its bits, in the low end of a word.
using Evaluator = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

/// The meaning of an operation that works lane by lane.
Evaluator evaluator_for(Operation* op);

/// The same for combining two values of `type`.
Evaluator evaluator_for(Combiner combiner, Type type, bool is_signed);

} // namespace cube::ir
