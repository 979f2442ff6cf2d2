#include "passes/call_words.hpp"

namespace cube::ir {

Values to_words(Builder& ops, Value value, bool is_small) {
  if (isa<MemoryType>(value.getType())) return {value};
  if (element_of(value).isIndex()) {
    value = ops.convert(value, is_small ? ops.getI32Type() : ops.getI64Type());
  } else if (lane_bits(value.getType()) < 32) {
    value = ops.convert(ops.bits(value), ops.getI32Type());
  }
  return llvm::map_to_vector<6>(llvm::seq(width_of(value)),
                                [&](unsigned lane) { return ops.lanes(value, lane); });
}

Value from_words(Builder& ops, ValueRange words, Type type) {
  if (isa<MemoryType>(type)) return words[0];
  const Value lanes = ops.concat(words);
  const Type element = element_of(type);
  if (element.isIndex())
    return ops.convert(element_of(lanes).isInteger(32) ? ops.both(lanes, INT32_MAX) : lanes,
                       element);
  if (lane_bits(type) == 1) return ops.compare(Predicate::ne, lanes, 0);
  if (lane_bits(type) >= 32) return lanes;
  return ops.reinterpret(ops.convert(lanes, ops.getIntegerType(lane_bits(type))), element);
}

} // namespace cube::ir
