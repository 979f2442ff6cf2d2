// Selection, conversions and vectors.

#include "ir/trace/record.hpp"

namespace cube::detail::builder {

using namespace ir;

namespace {

// An e2m1 has a byte to itself in a value, and half of one in its bits.

Value pack_nibbles(Builder& ops, Value nibbles) {
  Values bytes;
  for (unsigned lane = 0; lane < width_of(nibbles); lane += 2) {
    bytes.push_back(
        ops.either(ops.lanes(nibbles, lane), ops.shift_left(ops.lanes(nibbles, lane + 1), 4)));
  }
  return ops.concat(bytes);
}

Value unpack_nibbles(Builder& ops, Value bytes) {
  Values nibbles;
  for (unsigned lane = 0; lane < width_of(bytes); ++lane) {
    const Value byte = ops.lanes(bytes, lane);
    nibbles.append({ops.both(byte, 0xF), ops.shift_right(byte, 4)});
  }
  return ops.concat(nibbles);
}

} // namespace

Slot bit_cast(DType type, Slot value, Where where) {
  return record({where, type, value}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    Cell& source = tracer.cell(value);
    Value bits = tracer.read(source);
    if (source.type == DType::e2m1) {
      if (source.width % 2 != 0) tracer.refuse("bit_cast needs an even number of e2m1 lanes");
      bits = pack_nibbles(ops, bits);
    }
    if (auto earlier = bits.getDefiningOp<BitcastOp>()) bits = earlier.getValue();
    const size_t bytes = bytes_of(bits.getType());
    if (bytes % size_of(type) != 0) {
      tracer.refuse("bit_cast cannot make {0} from {1} bytes; use a width that fills whole lanes",
                    name_of(type), bytes);
    }
    const auto lanes = static_cast<unsigned>(bytes / size_of(type));
    tracer.checked_width(type == DType::e2m1 ? 2 * lanes : lanes);
    const Type element = tracer.type_of(type);
    bits = lanes == width_of(bits) ? ops.reinterpret(bits, element)
                                   : ops.make<BitcastOp>(with_width(element, lanes), bits);
    return tracer.define(type, type == DType::e2m1 ? unpack_nibbles(ops, bits) : bits);
  });
}

Slot select(DType type, Operand condition, Operand a, Operand b, Where where) {
  return record({where, type, condition, a, b}, [&](Tracer& tracer) {
    std::array<Value, 3> x{tracer.truth(condition), tracer.value(a, type), tracer.value(b, type)};
    tracer.match_widths(x);
    return tracer.define(type, tracer.ops.make<arith::SelectOp>(x[0], x[1], x[2]));
  });
}

Slot cast(DType type, Operand value, Where where) {
  return record({where, type, value},
                [&](Tracer& tracer) { return tracer.define(type, tracer.converted(value, type)); });
}

Slot splat(DType type, Operand value, i64 width, Where where) {
  return record({where, type, value, width}, [&](Tracer& tracer) {
    return tracer.define(type,
                         tracer.ops.splat(tracer.value(value, type), tracer.checked_width(width)));
  });
}

Slot concat(DType type, std::span<const Operand> parts, Where where) {
  return record({where, type, parts}, [&](Tracer& tracer) {
    tracer.count(parts.size());
    Values values;
    i64 lanes = 0;
    for (const Operand& part : parts) {
      values.push_back(tracer.value(part, type));
      lanes += width_of(values.back());
    }
    tracer.checked_width(lanes);
    return tracer.define(type, tracer.ops.concat(values));
  });
}

Slot reduce(Reduction reduction, Slot vector, Where where) {
  return record({where, reduction, vector}, [&](Tracer& tracer) {
    Cell& source = tracer.cell(vector);
    const Value value = tracer.read(source);
    if (source.width == 1) return tracer.define(source.type, value);
    return tracer.define(source.type, tracer.ops.make<ReduceOp>(static_cast<Combiner>(reduction),
                                                                value, is_signed(source.type)));
  });
}

} // namespace cube::detail::builder
