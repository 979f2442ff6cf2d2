// Variables, places and operands: how a slot is read and written.

#include "ir/trace/promotion.hpp"
#include "ir/trace/record.hpp"

namespace cube::ir {

Slot Tracer::add(Cell cell) {
  cell.scope = scope_;
  cell.where = where_;
  cells_.push_back(cell);
  return {static_cast<u32>(cells_.size() - 1), serial_};
}

Slot Tracer::define(DType type, Value value) {
  Cell variable;
  variable.type = type;
  variable.width = width_of(value);
  variable.value = value;
  return add(variable);
}

Cell* Tracer::find(Slot slot) {
  return slot.trace == serial_ && cells_[slot.index].scope->open ? &cells_[slot.index] : nullptr;
}

Cell& Tracer::cell(Slot slot) {
  if (Cell* found = find(slot)) return *found;
  if (slot.trace == 0) refuse("this Var was made outside a kernel; declare it inside");
  if (slot.trace == Places::beside) {
    refuse("a pointer to an element does not reach the next ones; pass s.slice(i, s.len()) for "
           "&s[i]");
  }
  if (slot.trace != serial_) {
    refuse("this value is used after its kernel ended; pass data between kernels in a buffer");
  }
  const Where made = cells_[slot.index].where;
  refuse("the value made at {0}:{1} is used after its block ended; declare a Var before the "
         "block and assign to it",
         made.file_name(), made.line());
}

void Tracer::give_storage(Cell& cell) {
  if (cell.storage) return;
  const Scope* inner = scope_;
  while (inner->parent != cell.scope) inner = inner->parent;
  Builder before(inner->block->getParentOp());
  cell.storage = before.make<VarOp>(cell.value);
}

// NOLINTBEGIN(misc-no-recursion): as deep as the user's arrays are nested
Value Tracer::read_choice(const Cell& cell) {
  count(cell.options.size());
  Value result = ops.zero(type_of(cell.type));
  for (const auto [number, option] : llvm::enumerate(cell.options))
    result = ops.select(ops.compare(Predicate::eq, cell.position, number), read(*option), result);
  return result;
}

void Tracer::write_choice(const Cell& cell, Value value) {
  for (const auto [number, option] : llvm::enumerate(cell.options)) {
    const Value old = read(*option);
    write(*option, ops.select(ops.compare(Predicate::eq, cell.position, number), value, old));
  }
  count(cell.options.size());
}

Value Tracer::read(Cell& cell) {
  if (cell.kind == Cell::Kind::choice) return read_choice(cell);
  if (cell.kind == Cell::Kind::lane) {
    const Value vector = read(*cell.vector);
    const auto known = constant_of(cell.position);
    if (known && known->ult(width_of(vector))) {
      return ops.lanes(vector, static_cast<unsigned>(known->getZExtValue()));
    }
    if (width_of(vector) > 1) return ops.make<GetLaneOp>(vector, cell.position);
    return ops.select(ops.compare(Predicate::eq, cell.position, 0), vector,
                      ops.zero(vector.getType()));
  }
  if (cell.kind == Cell::Kind::element) {
    const bool is_bool = cell.type == DType::boolean;
    const Type stored = with_width(type_of(is_bool ? DType::u8 : cell.type), cell.width);
    const Value loaded =
        ops.make<LoadOp>(stored, cell.value, cell.position, cell.guard, cell.align);
    return is_bool ? ops.compare(Predicate::ne, loaded, 0) : loaded;
  }
  if (cell.scope->depth < freezing_depth) cell.is_frozen = true;
  // The rest of the loop's body may yet assign the variable, for the next iteration to see.
  if (cell.scope->loop_depth < scope_->loop_depth) {
    give_storage(cell);
    cell.reader = scope_;
    while (cell.reader->parent->loop_depth > cell.scope->loop_depth)
      cell.reader = cell.reader->parent;
  }
  return cell.storage ? ops.make<GetOp>(cell.value.getType(), cell.storage) : cell.value;
}

void Tracer::write(Cell& cell, Value value) {
  if (cell.kind == Cell::Kind::choice) return write_choice(cell, value);
  if (cell.kind == Cell::Kind::lane) {
    const Value old = read(*cell.vector);
    write(*cell.vector, width_of(old) > 1
                            ? ops.make<SetLaneOp>(old, cell.position, value)
                            : ops.select(ops.compare(Predicate::eq, cell.position, 0), value, old));
    return;
  }
  if (cell.is_frozen) {
    refuse("a pipeline's Feed reads this variable, some steps ahead, so it cannot change; compute "
           "the TileIndex from the step");
  }
  value = ops.splat(value, cell.width);
  if (Cell* wide = find(cell.wide);
      wide != nullptr && (cell.scope == scope_ || width_of(value) == cell.width))
    write(*wide, convert(value, cell.type, wide->type));
  if (cell.kind == Cell::Kind::variable && cell.scope == scope_) {
    cell.value = value;
    cell.width = width_of(value);
    cell.storage = nullptr;
    cell.fusable = false;
    return;
  }
  if (width_of(value) != cell.width) {
    refuse("a vector of width {0} is assigned to one of width {1}; {2}", width_of(value),
           cell.width,
           cell.kind == Cell::Kind::element
               ? "give the slice that width with vectorized() or as()"
               : "start the variable at that width with splat(value, width)");
  }
  if (cell.kind == Cell::Kind::element) {
    if (cell.type == DType::boolean) value = ops.convert(value, ops.getI8Type());
    ops.make<StoreOp>(value, cell.value, cell.position, cell.guard, cell.align);
    return;
  }
  give_storage(cell);
  ops.make<SetOp>(cell.storage, value);
}
// NOLINTEND(misc-no-recursion)

Type Tracer::type_of(DType type) {
  switch (type) {
  case DType::boolean: return ops.getI1Type();
  case DType::usize: return ops.getIndexType();
  case DType::f16: return ops.getF16Type();
  case DType::bf16: return ops.getBF16Type();
  case DType::f32: return ops.getF32Type();
  case DType::f64: return ops.getF64Type();
  default: return ops.getIntegerType(detail::info(type).bits);
  }
}

Value Tracer::constant(DType type, detail::Number number) {
  const std::optional<u64> bits = detail::encode(number, type);
  if (!bits) {
    refuse("the number {0} does not fit {1}, the type that it takes here; cast<T> the traced value "
           "to a type that holds it",
           detail::to_string(number), name_of(type));
  }
  auto real = dyn_cast<mlir::FloatType>(type_of(type));
  if (!real) return ops.integer(type_of(type), *bits);
  const APFloat value(real.getFloatSemantics(), APInt(real.getWidth(), *bits));
  return ops.make<arith::ConstantOp>(ops.getFloatAttr(real, value));
}

DType Tracer::dtype(const Operand& operand) {
  return operand.form == Operand::Form::number ? operand.number.type : cell(operand.slot).type;
}

Value Tracer::value(const Operand& operand, DType type) {
  if (operand.form == Operand::Form::number) return constant(type, operand.number);
  Cell& source = cell(unpromoted(*this, operand, type).slot);
  return convert(read(source), source.type, type);
}

Value Tracer::converted(const Operand& operand, DType type) {
  if (operand.form != Operand::Form::number) return value(operand, type);
  const DType own = operand.number.type;
  return convert(constant(own, operand.number), own, type);
}

Value Tracer::convert(Value value, DType from, DType to) {
  const auto encoding = [](DType type) {
    // NOLINTNEXTLINE(*-optional-access): each small float has an encoding of its name
    return *symbolizeEncoding(name_of(type));
  };
  if (from == to) return value;
  if (detail::is_small_float(from)) {
    value =
        ops.make<DecodeOp>(with_width(ops.getF32Type(), width_of(value)), encoding(from), value);
    from = DType::f32;
  }
  if (detail::is_small_float(to)) {
    return ops.make<EncodeOp>(with_width(ops.getI8Type(), width_of(value)), encoding(to), value,
                              detail::is_signed(from));
  }
  if (to != DType::boolean)
    return ops.convert(value, type_of(to), detail::is_signed(detail::is_real(from) ? to : from));
  const Value zero = ops.zero(value.getType());
  if (!is_float(value.getType())) return ops.compare(Predicate::ne, value, zero);
  return ops.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, value, zero);
}

void Tracer::match_widths(llvm::MutableArrayRef<Value> values) {
  unsigned width = 1;
  for (const Value value : values) {
    if (width > 1 && width_of(value) > 1 && width_of(value) != width) {
      refuse("vectors of width {0} and {1} meet in one operation; give them the same width", width,
             width_of(value));
    }
    width = std::max(width, width_of(value));
  }
  for (Value& value : values) value = ops.splat(value, width);
}

unsigned Tracer::checked_width(i64 width) const {
  if (width < 1 || width > max_vector_width) {
    refuse("a vector has 1 to {0} lanes, not {1}", max_vector_width, width);
  }
  return static_cast<unsigned>(width);
}

Value Tracer::truth(const Operand& operand) {
  if (operand.form != Operand::Form::number) return value(operand, DType::boolean);
  const detail::Number number = operand.number;
  return ops.boolean(number.type == DType::f64 ? std::bit_cast<double>(number.bits) != 0
                                               : number.bits != 0);
}

} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

Slot zero(DType type, Where where) {
  if (listeners() == std::pair<Tracer*, Replay*>()) return {};
  return record({where, type}, [&](Tracer& tracer) {
    return tracer.define(type, tracer.ops.zero(tracer.type_of(type)));
  });
}

Slot variable(DType type, Operand value, Where where) {
  return record(Signature(where, type, value).as_copy(value.form != Operand::Form::number),
                [&](Tracer& tracer) { return tracer.define(type, tracer.value(value, type)); });
}

void assign(Slot& to, Slot from) {
  const Slot assigned = record({Where(), to, from}, [&](Tracer& tracer) {
    Cell& source = tracer.cell(from);
    Tracer::at(source.where);
    if (to.trace == 0) return tracer.define(source.type, tracer.read(source));
    Cell& target = tracer.cell(to);
    const Value value = tracer.read(source);
    // The value may come from a helper, far from the line that names the element.
    Tracer::at(target.kind == Cell::Kind::element ? target.where : source.where)
        .write(target, value);
    return to;
  });
  if (to.trace == 0) to = assigned;
}

u32 width(Slot slot, Where where) {
  return record({where, slot}, [&](Tracer& tracer) { return tracer.cell(slot).width; });
}

void take_width(Slot zero, Slot like) {
  record({Where(), zero, like}, [&](Tracer& tracer) {
    Cell& cell = tracer.cell(zero);
    if (cell.storage) return;
    cell.width = tracer.cell(like).width;
    Builder before(cell.value.getDefiningOp());
    cell.value = before.zero(with_width(cell.value.getType(), cell.width));
  });
}

void* allocate(std::size_t bytes, Where where) {
  Replay* replay = listeners().second;
  return (replay != nullptr ? replay->places : Tracer::at(where).places).allocate(bytes);
}

void refuse(const std::string& message, Where where) { Tracer::at(where).refuse(message); }

Slot scalar_parameter(DType type) {
  return record({Where(), type}, [&](Tracer& tracer) {
    return tracer.define(type, tracer.argument(tracer.next_parameter(type, false).second));
  });
}

} // namespace cube::detail::builder
