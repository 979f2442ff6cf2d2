// Slices, their elements and the lanes of vectors.

#include "ir/trace/promotion.hpp"
#include "ir/trace/record.hpp"

namespace cube::ir {
namespace {

using detail::SliceSlots;

constexpr unsigned array_alignment = 16;
/// CUDA's limit. It holds on every device, so that a kernel runs on all of them or on none.
constexpr i64 most_array_bytes = i64{512} * 1024;

unsigned element_bytes(const Cell& cell) {
  return static_cast<unsigned>(size_of(cell.type)) * cell.width;
}

unsigned common_alignment(unsigned align, unsigned distance) {
  return static_cast<unsigned>(llvm::MinAlign(align, distance));
}

/// `memory.align` is that of the first element. It is lowered to what every element has.
SliceSlots make_slice(Tracer& tracer, Cell memory, Value offset, Value length) {
  memory.kind = Cell::Kind::memory;
  memory.align = common_alignment(memory.align, element_bytes(memory));
  return {tracer.add(memory), tracer.define(DType::usize, offset),
          tracer.define(DType::usize, length)};
}

/// A slice's parts as they are now.
struct OpenSlice {
  OpenSlice(Tracer& tracer, const SliceSlots& slots)
      : memory(tracer.cell(slots.memory)), offset(tracer.read(tracer.cell(slots.offset))),
        length(tracer.read(tracer.cell(slots.length))) {}

  Cell memory;
  Value offset;
  Value length;
};

/// An index of any integer type. A negative one becomes too large for every slice.
Value to_index(Tracer& tracer, const Operand& index) {
  if (index.form == Operand::Form::number) return tracer.index(index.number.bits);
  return tracer.value(unpromoted(tracer, index, as_index), DType::usize);
}

/// `offset + index * stride`.
Value advanced(Builder& ops, Value offset, Value index, unsigned stride) {
  return ops.add(ops.mul(index, stride), offset);
}

/// A count that is at most the bytes of `memory`. The mask changes nothing, but spares its users 64
/// bits.
Value within(Tracer& tracer, const Cell& memory, Value bytes) {
  const bool is_buffer = llvm::cast<MemoryType>(memory.value.getType()).getSpace() == Space::global;
  return is_buffer && tracer.specialization().wide_index ? bytes
                                                         : tracer.ops.both(bytes, INT32_MAX);
}

/// A bound of a subslice. A negative one counts as zero.
Value to_bound(Tracer& tracer, const Operand& given) {
  const Operand bound = unpromoted(tracer, given, {as_index.verb, as_index.narrow_doubts});
  const DType type = tracer.dtype(bound);
  if (bound.form == Operand::Form::number || !detail::is_signed(type)) {
    return tracer.value(bound, DType::usize);
  }
  Builder& ops = tracer.ops;
  const Value value = tracer.value(bound, type);
  return ops.convert(ops.combine(Combiner::max, true, value, ops.zero(value.getType())),
                     ops.getIndexType());
}

/// Makes the check device report an index that the other devices guard.
void report_outside(Tracer& tracer, Value is_inside, size_t limit) {
  if (!tracer.specialization().keep_guards) return;
  auto outside = tracer.ops.make<scf::IfOp>(tracer.ops.invert(is_inside), /*withElseRegion=*/false);
  Builder(outside.thenBlock()->getTerminator())
      .make<FailOp>("out of bounds: this index is not below " + std::to_string(limit));
}

Cell element_at(Tracer& tracer, const OpenSlice& slice, Value index) {
  Builder& ops = tracer.ops;
  Cell element = slice.memory;
  element.kind = Cell::Kind::element;
  element.position = advanced(ops, slice.offset, index, element_bytes(element));
  if (element.checked) element.guard = ops.make<InBoundsOp>(index, slice.length);
  return element;
}

SliceSlots allocation(Tracer& tracer, Space space, DType type, i64 length, i64 width,
                      unsigned align = array_alignment) {
  Cell memory;
  memory.type = type;
  memory.width = tracer.checked_width(width);
  memory.align = align;
  // The size of shared memory is checked once it is packed.
  const bool is_local = space == Space::local;
  const i64 longest = (is_local ? most_array_bytes : INT32_MAX) / element_bytes(memory);
  if (length < 0 || length > longest) {
    tracer.refuse("{0} of this element holds 0 to {1} of them, not {2}; use a buffer",
                  is_local ? "an Array" : "a Shared", longest, length);
  }
  Builder& ops = tracer.ops;
  const auto count = static_cast<u64>(length);
  const auto memory_type = MemoryType::get(ops.getContext(), space, memory.align);
  const u64 bytes = count * element_bytes(memory);
  memory.value = is_local ? Value(ops.make<ArrayOp>(memory_type, bytes))
                          : ops.make<SharedOp>(memory_type, bytes, mlir::IntegerAttr());
  return make_slice(tracer, memory, tracer.index(0), tracer.index(count));
}

/// A helper that declares a table may be traced many times, so equal tables are one.
Value table_with(Tracer& tracer, std::string_view bytes) {
  Builder& ops = tracer.ops;
  const auto contents = ops.getDenseI8ArrayAttr(SmallVector<int8_t>(bytes.begin(), bytes.end()));
  if (const Value known = tracer.tables.lookup(contents)) return known;
  size_t total = bytes.size();
  for (const auto& [other, table] : tracer.tables)
    total += llvm::alignTo(table.getDefiningOp<TableOp>().getBytes().size(), array_alignment);
  if (total > detail::most_constant_bytes) {
    tracer.refuse("the Constant tables of a kernel have at most {0} bytes in all; use a buffer",
                  detail::most_constant_bytes);
  }
  const Builder::InsertionGuard guard(ops);
  ops.setInsertionPointToStart(tracer.kernel().getBody());
  return tracer.tables[contents] = ops.make<TableOp>(
             MemoryType::get(ops.getContext(), Space::constant, array_alignment), contents);
}

uint64_t array_length(Tracer& tracer, const OpenSlice& array) {
  auto op = array.memory.value.getDefiningOp<ArrayOp>();
  if (!op) tracer.refuse("this Array no longer names its own memory; use a Slice for a view");
  return op.getBytes() / element_bytes(array.memory);
}

} // namespace
} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

SliceSlots buffer_parameter(DType type) {
  return record({Where(), type}, [&](Tracer& tracer) {
    const auto [parameter, first] = tracer.next_parameter(type, true);
    Cell memory;
    memory.type = type;
    memory.width = parameter.width;
    memory.align = parameter.alignment;
    memory.value = tracer.argument(first);
    return make_slice(tracer, memory, tracer.index(0), tracer.argument(first + 1));
  });
}

SliceSlots array(DType type, i64 length, i64 width, Where where) {
  return record({where, type, length, width}, [&](Tracer& tracer) {
    return allocation(tracer, Space::local, type, length, width);
  });
}

SliceSlots shared(DType type, i64 length, i64 width, Where where) {
  return record({where, type, length, width}, [&](Tracer& tracer) {
    return allocation(tracer, Space::shared, type, length, width);
  });
}

SliceSlots table(DType type, i64 width, std::string_view bytes, Where where) {
  return record({where, type, width, bytes}, [&](Tracer& tracer) {
    Cell memory;
    memory.type = type;
    memory.width = tracer.checked_width(width);
    memory.align = array_alignment;
    memory.value = table_with(tracer, bytes);
    return make_slice(tracer, memory, tracer.index(0),
                      tracer.index(bytes.size() / element_bytes(memory)));
  });
}

SliceSlots shared_tiles(i64 bytes, Where where) {
  return record({where, bytes}, [&](Tracer& tracer) {
    constexpr unsigned swizzle_period = 1024;
    return allocation(tracer, Space::shared, DType::u8, bytes, 1,
                      tracer.specialization().features.async_copies ? swizzle_period
                                                                    : array_alignment);
  });
}

SliceSlots copy_array(const SliceSlots& source, Where where) {
  return record({where, source}, [&](Tracer& tracer) {
    const OpenSlice from(tracer, source);
    const SliceSlots result = array(from.memory.type, static_cast<i64>(array_length(tracer, from)),
                                    from.memory.width, where);
    assign_array(result, source);
    return result;
  });
}

void assign_array(const SliceSlots& to, const SliceSlots& from) {
  record({Where(), to, from}, [&](Tracer& tracer) {
    constexpr u64 most_unrolled = 64;
    const OpenSlice target(tracer, to);
    const OpenSlice source(tracer, from);
    const u64 length = array_length(tracer, target);
    if (length != array_length(tracer, source)) {
      tracer.refuse(
          "an Array of {0} elements is assigned to one of {1}; copy the elements in a loop",
          array_length(tracer, source), length);
    }
    const Slot counter = begin_for({.type = DType::usize,
                                    .begin = {Operand::Form::number, {}, Number::of(0)},
                                    .end = {Operand::Form::number, {}, Number::of(length)},
                                    .step = {Operand::Form::number, {}, Number::of(1)},
                                    .unroll = length <= most_unrolled ? 0 : 1},
                                   Where());
    const Value index = tracer.read(tracer.cell(counter));
    Cell loaded = element_at(tracer, source, index);
    Cell stored = element_at(tracer, target, index);
    tracer.write(stored, tracer.read(loaded));
    end_for();
  });
}

SliceSlots copy(const SliceSlots& slice, Where where) {
  return record(Signature(where, slice).as_copy(), [&](Tracer& tracer) {
    const OpenSlice source(tracer, slice);
    return make_slice(tracer, source.memory, source.offset, source.length);
  });
}

void assign(SliceSlots& to, const SliceSlots& from) {
  record({Where(), to, from}, [&](Tracer& tracer) {
    const Cell source = tracer.cell(from.memory);
    Tracer::at(source.where);
    Cell& target = tracer.cell(to.memory);
    if (target.scope == &tracer.scope()) {
      target = source;
      target.scope = &tracer.scope();
    } else if (source.value != target.value || source.width != target.width ||
               source.checked != target.checked || source.align < target.align) {
      tracer.refuse("inside a traced branch or loop a slice can only move within its own memory; "
                    "choose between the elements with cube_if or select");
    }
    assign(to.offset, from.offset);
    assign(to.length, from.length);
  });
}

Slot element(const SliceSlots& slice, Operand index, Where where) {
  return record({where, slice, index}, [&](Tracer& tracer) {
    const Value position = to_index(tracer, index);
    return tracer.add(element_at(tracer, OpenSlice(tracer, slice), position));
  });
}

Slot lane(Slot vector, Operand index, Where where) {
  return record({where, vector, index}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    Cell& whole = tracer.cell(vector);
    const bool is_known = index.form == Operand::Form::number;
    if (is_known && index.number.bits >= whole.width) {
      tracer.refuse("a vector of width {0} has no lane {1}", whole.width, to_string(index.number));
    }
    const Value number = to_index(tracer, index);
    Cell result = whole;
    result.width = 1;
    if (whole.kind != Cell::Kind::element) {
      result.kind = Cell::Kind::lane;
      result.vector = &whole;
      result.position = number;
      return tracer.add(result);
    }
    // A lane in memory is accessed alone: other units may be writing its neighbours.
    result.position = advanced(ops, whole.position, number, element_bytes(result));
    result.align = common_alignment(whole.align, element_bytes(result));
    if (!is_known && whole.checked) {
      const Value exists = ops.make<InBoundsOp>(number, tracer.index(whole.width));
      result.guard = ops.both(whole.guard, exists);
    }
    return tracer.add(result);
  });
}

Slot choice(std::span<const Slot> options, Operand index, std::size_t stride, Where where) {
  return record({where, options, index, stride}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const Value number = to_index(tracer, index);
    const Value count = tracer.index(options.size());
    Cell result = tracer.cell(options[0]);
    if (result.kind == Cell::Kind::element) {
      result.position = advanced(ops, result.position, number, static_cast<unsigned>(stride));
      result.align = common_alignment(result.align, static_cast<unsigned>(stride));
      if (result.checked)
        result.guard = ops.both(result.guard, ops.make<InBoundsOp>(number, count));
      return tracer.add(result);
    }
    report_outside(tracer, ops.make<InBoundsOp>(number, count), options.size());
    auto& cells = tracer.options.emplace_back();
    for (const Slot option : options) cells.push_back(&tracer.cell(option));
    result.kind = Cell::Kind::choice;
    result.options = cells;
    result.position = number;
    result.reader = nullptr;
    return tracer.add(result);
  });
}

Slot member(Slot element, std::size_t offset, DType type) {
  return record({Where(), element, offset, type}, [&](Tracer& tracer) {
    Cell result = tracer.cell(element);
    result.type = type;
    result.width = 1;
    result.position = advanced(tracer.ops, result.position, tracer.index(offset), 1);
    result.align = common_alignment(result.align, static_cast<unsigned>(offset));
    return tracer.add(result);
  });
}

void guard(Slot element, Operand index, u32 limit, Where where) {
  record({where, element, index, limit}, [&](Tracer& tracer) {
    const Value position = to_index(tracer, index);
    const Value is_inside = tracer.ops.make<InBoundsOp>(position, tracer.index(limit));
    Value& guard = tracer.cell(element).guard;
    guard = guard ? tracer.ops.both(is_inside, guard) : is_inside;
  });
}

Slot bounded(Operand index, u32 limit, Where where) {
  return record({where, index, limit}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    if (index.form == Operand::Form::number) {
      if (index.number.bits >= limit)
        tracer.refuse("out of bounds: index {0}, where the length is {1}", to_string(index.number),
                      limit);
      return tracer.define(DType::u32, tracer.value(index, DType::u32));
    }
    const Value position = to_index(tracer, index);
    const Value is_inside = ops.make<InBoundsOp>(position, tracer.index(limit));
    report_outside(tracer, is_inside, limit);
    return tracer.define(DType::u32, ops.convert(ops.select(is_inside, position, tracer.index(0)),
                                                 ops.getI32Type()));
  });
}

Slot address(Slot element, Where where) {
  return record({where, element}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const Cell& place = tracer.cell(element);
    const Value start = ops.make<AddressOp>(place.value);
    const Value offset = tracer.specialization().wide_index
                             ? place.position
                             : ops.convert(place.position, ops.getI32Type());
    return tracer.define(DType::u64, ops.add(start, ops.convert(offset, start.getType())));
  });
}

Slot atomic(Update update, Slot element, Operand value, Operand expected, Where where) {
  return record({where, update, element, value, expected}, [&](Tracer& tracer) {
    const Cell place = tracer.cell(element);
    if (place.value.getDefiningOp<ArrayOp>()) {
      tracer.refuse("an Array belongs to one unit and cannot be atomic; use Shared or a buffer");
    }
    if (place.value.getDefiningOp<TableOp>())
      tracer.refuse("a Constant never changes and cannot be atomic; read it as it is");
    Builder& ops = tracer.ops;
    const auto lanes_of = [&](const Operand& given) {
      const Value lanes = ops.splat(tracer.value(given, place.type), place.width);
      if (width_of(lanes) != place.width) {
        tracer.refuse("a vector of width {0} updates an atomic of width {1}; give the slice that "
                      "width with vectorized() or as()",
                      width_of(lanes), place.width);
      }
      return lanes;
    };
    const Value operand = lanes_of(value);
    const Value compared = update == Update::compare_exchange ? lanes_of(expected) : Value();
    Values olds;
    for (unsigned lane = 0; lane < place.width; ++lane) {
      olds.push_back(ops.make<AtomicOp>(
          element_of(operand), static_cast<ir::Update>(update), place.value,
          ops.add(place.position, lane * size_of(place.type)), ops.lanes(operand, lane),
          compared ? ops.lanes(compared, lane) : Value(), place.guard, is_signed(place.type)));
    }
    return tracer.define(place.type, ops.concat(olds));
  });
}

SliceSlots subslice(const SliceSlots& slice, Operand begin, Operand end, Where where) {
  return record({where, slice, begin, end}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const OpenSlice whole(tracer, slice);
    const Value to = ops.combine(Combiner::min, false, to_bound(tracer, end), whole.length);
    const Value from = ops.combine(Combiner::min, false, to_bound(tracer, begin), to);
    const Value offset = ops.add(ops.mul(from, element_bytes(whole.memory)), whole.offset);
    return make_slice(tracer, whole.memory, offset, ops.sub(to, from));
  });
}

SliceSlots window(const SliceSlots& slice, Operand begin, i64 count, Where where) {
  return record({where, slice, begin, count}, [&](Tracer& tracer) {
    if (count < 1 || count > INT32_MAX)
      tracer.refuse("a window has 1 to 2^31 - 1 elements, not {0}", count);
    Builder& ops = tracer.ops;
    const OpenSlice whole(tracer, slice);
    const Value from = to_index(tracer, begin);
    const Value size = tracer.index(static_cast<u64>(count));
    const Value is_inside = ops.make<InBoundsOp>(from, whole.length);
    const Value fits =
        ops.both(is_inside, ops.compare(Predicate::uge, ops.sub(whole.length, from), size));
    return make_slice(tracer, whole.memory,
                      advanced(ops, whole.offset, from, element_bytes(whole.memory)),
                      ops.select(fits, size, tracer.index(0)));
  });
}

SliceSlots row(const SliceSlots& slice, Operand index, u32 rows, u32 columns, Where where) {
  return record({where, slice, index, rows, columns}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const OpenSlice whole(tracer, slice);
    const Value number = to_index(tracer, index);
    const Value is_inside = ops.make<InBoundsOp>(number, tracer.index(rows));
    report_outside(tracer, is_inside, rows);
    return make_slice(tracer, whole.memory,
                      advanced(ops, whole.offset, number, columns * element_bytes(whole.memory)),
                      ops.select(is_inside, tracer.index(columns), tracer.index(0)));
  });
}

SliceSlots reinterpret(const SliceSlots& slice, DType type, i64 width, Where where) {
  return record({where, slice, type, width}, [&](Tracer& tracer) {
    const OpenSlice source(tracer, slice);
    Cell memory = source.memory;
    memory.type = type;
    memory.width = tracer.checked_width(width);
    const unsigned common = std::gcd(element_bytes(memory), element_bytes(source.memory));
    Value scaled = tracer.ops.mul(source.length, element_bytes(source.memory) / common);
    if (scaled != source.length) scaled = within(tracer, memory, scaled);
    const Value length =
        tracer.ops.fold<arith::DivUIOp>(scaled, tracer.index(element_bytes(memory) / common));
    return make_slice(tracer, memory, source.offset, length);
  });
}

SliceSlots unchecked(const SliceSlots& slice, Where where) {
  return record({where, slice}, [&](Tracer& tracer) {
    const SliceSlots result = copy(slice, where);
    tracer.cell(result.memory).checked = tracer.specialization().keep_guards;
    return result;
  });
}

Slot is_aligned(const SliceSlots& slice, Where where) {
  return record({where, slice}, [&](Tracer& tracer) {
    const OpenSlice open(tracer, slice);
    const unsigned bytes = element_bytes(open.memory);
    Builder& ops = tracer.ops;
    if (llvm::cast<MemoryType>(open.memory.value.getType()).getAlignment() < bytes)
      return tracer.define(DType::boolean, ops.boolean(false));
    return tracer.define(DType::boolean,
                         ops.compare(Predicate::eq, ops.both(open.offset, bytes - 1), 0));
  });
}

SliceSlots assume_aligned(const SliceSlots& slice, Where where) {
  return record({where, slice}, [&](Tracer& tracer) {
    const SliceSlots result = copy(slice, where);
    Cell& memory = tracer.cell(result.memory);
    memory.align = std::min(element_bytes(memory),
                            llvm::cast<MemoryType>(memory.value.getType()).getAlignment());
    return result;
  });
}

} // namespace cube::detail::builder
