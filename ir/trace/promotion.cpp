#include "ir/trace/promotion.hpp"
#include "ir/trace/record.hpp"

namespace cube::ir {
namespace {

using detail::is_integer;
using detail::is_real;
using detail::is_signed;
using detail::Op;
using Tolerance = Use::Tolerance;

unsigned bits_of(DType type) { return detail::info(type).bits; }
bool is_number(const Operand& operand) { return operand.form == Operand::Form::number; }
Operand traced(Slot slot) { return {Operand::Form::traced, slot, {}}; }

Operand narrow_of(Operand operand) {
  operand.is_promoted = false;
  return operand;
}

Operand wide_of(Tracer& tracer, Operand operand) {
  if (operand.is_promoted) operand.slot = tracer.cell(operand.slot).wide;
  return narrow_of(operand);
}

double value_of(detail::Number number) {
  if (number.type == DType::f64) return std::bit_cast<double>(number.bits);
  return number.type == DType::i64 ? static_cast<double>(static_cast<i64>(number.bits))
                                   : static_cast<double>(number.bits);
}

u8 growth_of(Tracer& tracer, const Operand& operand) {
  if (!operand.is_promoted) return 0;
  const Cell& cell = tracer.cell(operand.slot);
  // The rest of a loop's body may yet assign it.
  const bool may_change =
      is_integer(cell.type) && cell.scope->loop_depth < tracer.scope().loop_depth;
  return cell.growth | (may_change ? growth::other : 0);
}

bool loses_sign(DType type, DType wide) {
  return is_signed(type) && is_integer(wide) && !is_signed(wide);
}

void require_not_negative(Tracer& tracer, const Operand& operand, DType type, const Use& use) {
  tracer.ops.make<RequireOp>(
      tracer.value(narrow_of(operand), type), u64{0}, u64{INT64_MAX},
      llvm::formatv("this {0} may be negative and is {1}, but C++ makes it unsigned beside an "
                    "unsigned host number; to keep the sign, write that number as "
                    "static_cast<{0}>(n), or for C++'s answer cast the traced value to its type",
                    name_of(type), use.verb)
          .str(),
      /*is_lenient=*/true);
}

void require_no_wrap(Tracer& tracer, const Cell& cell, const Use& use) {
  const unsigned bits = bits_of(cell.type);
  const auto all_ones = static_cast<i64>(llvm::maxUIntN(bits));
  i64 least = is_signed(cell.type) ? llvm::minIntN(bits) : 0;
  i64 most = is_signed(cell.type) ? llvm::maxIntN(bits) : all_ones;
  if (use.tolerance == Tolerance::zero_test) std::tie(least, most) = std::pair(-all_ones, all_ones);
  if (use.tolerance == Tolerance::low_bits && !is_signed(cell.type)) most = INT64_MAX;
  const StringRef wider = bits < 32 ? "i32" : (is_signed(cell.type) ? "i64" : "u64");
  tracer.ops.make<RequireOp>(
      tracer.read(tracer.cell(cell.wide)), static_cast<u64>(least), static_cast<u64>(most),
      llvm::formatv("this {0} arithmetic may wrap and is then {1}, but C++ would do it in {2}; "
                    "cast an operand to a wider type, as with cast<{3}>(x), for C++'s answer, or "
                    "cast<{0}> the result to wrap it",
                    name_of(cell.type), use.verb, bits < 32 ? "int" : "the host number's 64 bits",
                    wider)
          .str(),
      /*is_lenient=*/false);
}

/// Whether `use` may take the operand's narrow value.
bool is_narrow_enough(Tracer& tracer, const Operand& operand, const Use& use) {
  if (!operand.is_promoted) return true;
  const Cell& cell = tracer.cell(operand.slot);
  const u8 grown = growth_of(tracer, operand);
  if (is_real(cell.type)) return (grown & growth::product) == 0;
  const u8 doubts = bits_of(cell.type) < 32 ? use.narrow_doubts : use.wide_doubts;
  const bool is_doubted = (grown & doubts) != 0 && (grown & growth::meant_wide) == 0;
  if (is_doubted) require_no_wrap(tracer, cell, use);
  return (grown == 0 || is_doubted) && !loses_sign(cell.type, tracer.cell(cell.wide).type);
}

/// One operation, in the narrow type and in the wide one.
class Promotion {
public:
  /// Reads each operand once.
  Promotion(Tracer& tracer, DType type, DType wide, ArrayRef<Operand> operands)
      : tracer_(tracer), type_(type), wide_(wide), operands_(operands) {
    // A float beside an integer is a whole number.
    if (is_integer(type) && is_real(wide)) wide_ = bits_of(type) == 64 ? type : DType::i64;
    for (Operand& operand : operands_) {
      if (is_number(operand)) continue;
      Cell& cell = tracer.cell(operand.slot);
      if (cell.kind != Cell::Kind::variable)
        operand.slot = tracer.define(cell.type, tracer.read(cell));
    }
  }

  /// For an operation whose low bits depend only on those of the operands.
  Slot modular(u8 grown, llvm::function_ref<Slot(DType, ArrayRef<Operand>)> emit,
               bool is_sum = false) {
    SmallVector<Operand, 3> narrow;
    for (const Operand& operand : operands_) {
      if (needs_64_bits(operand)) {
        narrow.push_back(traced(tracer_.define(type_, tracer_.converted(operand, type_))));
        grown |= growth::other | growth::meant_wide;
        continue;
      }
      narrow.push_back(unpromoted(tracer_, operand, type_, is_sum));
      const u8 own = growth_of(tracer_, operand);
      // What a smaller type could not hold has been settled.
      const bool is_smaller = own != 0 && tracer_.dtype(operand) != type_;
      grown |= is_smaller ? growth::other | (own & growth::meant_wide) : own;
    }
    const Slot result = emit(type_, narrow);
    return link(result, emit(wide_, wide_operands()), grown);
  }

  Slot apply(Op op) {
    if (is_real(type_)) return apply_to_floats(op);
    const auto emit = [&](DType type, ArrayRef<Operand> x) { return tracer_.apply(op, type, x); };
    switch (op) {
    case Op::add: return modular(growth::sum, emit, /*is_sum=*/true);
    case Op::mul: return modular(may_be_hash() ? growth::product : growth::sum, emit);
    case Op::sub: return modular(is_complement() ? 0 : growth::difference, emit);
    case Op::negate:
    case Op::invert: return modular(growth::difference, emit);
    case Op::bit_or:
    case Op::bit_xor: return modular(0, emit);
    case Op::bit_and: return masked(modular(0, emit));
    case Op::shift_left:
    case Op::shift_right: return shift(op);
    case Op::count_ones:
    case Op::leading_zeros:
    case Op::trailing_zeros: return count_bits(op);
    default: return apply_to_values(op, use_by(op), operands_.size());
    }
  }

private:
  Slot link(Slot narrow, Slot wide, u8 grown) {
    Cell& cell = tracer_.cell(narrow);
    cell.wide = wide;
    cell.growth = grown | (loses_sign(type_, wide_) ? growth::other : 0);
    return narrow;
  }

  /// The result, where only the wide type gives it.
  Slot from_wide(Op op, u8 grown) {
    const Slot wide = tracer_.apply(op, wide_, wide_operands());
    if (gives_bool(wide)) return wide;
    return link(tracer_.define(type_, tracer_.value(traced(wide), type_)), wide, grown);
  }

  bool gives_bool(Slot result) { return tracer_.cell(result).type == DType::boolean; }

  SmallVector<Operand, 3> wide_operands() {
    return llvm::map_to_vector<3>(operands_, [&](const Operand& operand) {
      if (!is_number(operand) || is_real(wide_)) return wide_of(tracer_, operand);
      return traced(tracer_.define(wide_, tracer_.converted(operand, wide_)));
    });
  }

  SmallVector<Operand, 3> narrow_operands() { return llvm::map_to_vector<3>(operands_, narrow_of); }

  bool has_number(llvm::function_ref<bool(double)> test) {
    return llvm::any_of(operands_, [&](const Operand& operand) {
      return is_number(operand) && test(value_of(operand.number));
    });
  }

  bool may_be_hash() {
    if (bits_of(type_) < 32) return !is_signed(type_);
    return has_number([](double x) { return std::abs(x) >= 0x1p16; });
  }

  /// As in `w + (1ULL << 32)`.
  [[nodiscard]] bool needs_64_bits(const Operand& operand) const {
    return is_number(operand) && is_integer(operand.number.type) && bits_of(type_) == 32 &&
           bits_of(wide_) == 64 && !detail::encode(operand.number, type_);
  }

  /// As in `255 - alpha`, which cannot wrap.
  bool is_complement() {
    return !is_signed(type_) && is_number(operands_[0]) &&
           value_of(operands_[0].number) == static_cast<double>(llvm::maxUIntN(bits_of(type_)));
  }

  /// The bits of 8 or 16 are counted in their own type, unless the arithmetic left it.
  Slot count_bits(Op op) {
    const Operand& operand = operands_[0];
    const u8 grown = growth_of(tracer_, operand);
    if (bits_of(type_) < 32 && (grown & growth::meant_wide) == 0) {
      if ((grown & growth::any) != 0)
        require_no_wrap(tracer_, tracer_.cell(operand.slot), {"counted", growth::any});
      return tracer_.apply(op, type_, narrow_operands());
    }
    if (op == Op::leading_zeros) {
      tracer_.refuse("this {0} arithmetic has {1} bits in C++, so its leading zeros are unclear; "
                     "cast it to the type that they are counted in",
                     name_of(type_), bits_of(wide_));
    }
    return from_wide(op, 0);
  }

  /// An `&` with something that fits the narrow type and is not negative fits it too.
  Slot masked(Slot result) {
    const bool fits = llvm::any_of(operands_, [&](const Operand& operand) {
      if (is_number(operand)) return value_of(operand.number) >= 0;
      return growth_of(tracer_, operand) == 0 && !is_signed(tracer_.dtype(operand));
    });
    if (fits) tracer_.cell(result).growth = 0;
    return result;
  }

  Use use_by(Op op) {
    const double most =
        std::ldexp(1, static_cast<int>(bits_of(type_)) - (is_signed(type_) ? 1 : 0));
    const double least = is_signed(type_) ? -most : 0;
    if (op == Op::div) return {"divided", growth::difference};
    if (op == Op::rem) {
      const bool masks = is_number(operands_[1]) && std::has_single_bit(operands_[1].number.bits);
      return {"divided", growth::any, growth::product, true,
              masks ? Tolerance::low_bits : Tolerance::none};
    }
    if (op == Op::equal || op == Op::not_equal) {
      const bool with_zero = has_number([](double x) { return x == 0; });
      return {"compared", growth::any, 0, false,
              with_zero ? Tolerance::zero_test : Tolerance::none};
    }
    // These would do nothing to a value that has wrapped.
    const bool saturates = op == Op::abs
                               ? !is_signed(type_)
                               : has_number([&](double x) { return x == least || x == most - 1; });
    return {op == Op::abs ? "given to abs" : "compared", saturates ? u8{0} : growth::any};
  }

  /// For an operation that sees all of its first `count` operands.
  Slot apply_to_values(Op op, const Use& use, size_t count, bool is_narrow = true) {
    u8 grown = 0;
    for (const Operand& operand : ArrayRef(operands_).take_front(count)) {
      if (is_number(operand)) tracer_.constant(type_, operand.number);
      if (!is_narrow_enough(tracer_, operand, use)) {
        is_narrow = false;
        const bool is_answered = (growth_of(tracer_, operand) & ~growth::other) != 0;
        grown |= growth::other | (is_answered ? growth::meant_wide : 0);
      }
      if (!use.sees_sign || !loses_sign(type_, wide_)) continue;
      require_not_negative(tracer_, operand, type_, use);
      is_narrow = false;
    }
    if (!is_narrow) return from_wide(op, grown);
    const Slot narrow = tracer_.apply(op, type_, narrow_operands());
    if (gives_bool(narrow)) return narrow;
    // The least value has no opposite.
    const bool may_grow = is_signed(type_) && (op == Op::div || op == Op::abs);
    return link(narrow, tracer_.apply(op, wide_, wide_operands()), may_grow ? growth::other : 0);
  }

  Slot shift(Op op) {
    const Operand count = operands_[1] = narrow_of(operands_[1]);
    if (is_number(operands_[0])) return from_wide(op, growth::other | growth::meant_wide);
    const bool is_short = is_number(count) && count.number.bits < bits_of(type_);
    if (is_number(count) && !is_short) return from_wide(op, growth::other | growth::meant_wide);
    if (op == Op::shift_right) {
      const Use use{"shifted right", growth::product | growth::difference, growth::product};
      return apply_to_values(op, use, 1, is_short);
    }
    const u8 grown = growth_of(tracer_, operands_[0]) | growth::difference;
    if (!is_short) return from_wide(op, grown);
    return link(tracer_.apply(op, type_, narrow_operands()),
                tracer_.apply(op, wide_, wide_operands()), grown);
  }

  /// The narrow type computes the result, until an operand may have overflowed it.
  Slot apply_to_floats(Op op) {
    u8 grown = 0;
    bool is_tiny = false;
    for (const Operand& operand : operands_) {
      grown |= growth_of(tracer_, operand);
      if (!is_number(operand)) continue;
      tracer_.constant(type_, operand.number);
      const double size = std::abs(value_of(operand.number));
      is_tiny |= type_ == DType::f16 && size != 0 && size < 0x1p-14;
    }
    const bool scales = op == Op::mul || op == Op::div;
    if ((scales && is_tiny) || (grown != 0 && op != Op::add && op != Op::sub))
      return from_wide(op, growth::product);
    const Slot narrow = tracer_.apply(op, type_, narrow_operands());
    if (gives_bool(narrow)) return narrow;
    if (scales && type_ == DType::f16 &&
        has_number([&](double x) { return (std::abs(x) > 1) == (op == Op::mul); }))
      grown = growth::product;
    return link(narrow, tracer_.apply(op, wide_, wide_operands()), grown);
  }

  Tracer& tracer_;
  DType type_;
  DType wide_;
  SmallVector<Operand, 3> operands_;
};

} // namespace

Operand unpromoted(Tracer& tracer, Operand operand, const Use& use) {
  if (!operand.is_promoted) return operand;
  const DType own = tracer.dtype(operand);
  const Operand wide = wide_of(tracer, operand);
  if (is_real(own)) return wide;
  if (use.sees_sign && loses_sign(own, tracer.dtype(wide)))
    require_not_negative(tracer, operand, own, use);
  return is_narrow_enough(tracer, operand, use) ? narrow_of(operand) : wide;
}

Operand unpromoted(Tracer& tracer, Operand operand, DType type, bool is_added) {
  if (!operand.is_promoted) return operand;
  const DType own = tracer.dtype(operand);
  if (type == own || (is_integer(own) && is_integer(type) && bits_of(type) <= bits_of(own)))
    return narrow_of(operand);
  if (type == DType::boolean)
    return unpromoted(tracer, operand, {"tested", growth::any, 0, false, Tolerance::zero_test});
  if (!is_integer(type))
    return unpromoted(tracer, operand, {"made a float", growth::difference, growth::product});
  const bool sees_sign = bits_of(type) > bits_of(tracer.dtype(wide_of(tracer, operand)));
  return unpromoted(tracer, operand,
                    {"widened", is_added ? growth::difference : growth::any, 0, sees_sign});
}

} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

Slot promote(DType type, DType wide, Operand value, Where where) {
  return record(
      Signature(where, type, wide, value).as_copy(value.is_promoted), [&](Tracer& tracer) {
        return Promotion(tracer, type, wide, value).modular(0, [&](DType as, ArrayRef<Operand> x) {
          return tracer.define(as, tracer.value(x[0], as));
        });
      });
}

void assign_promoted(Slot to, Slot from) {
  record({Where(), to, from}, [&](Tracer& tracer) {
    assign(to, from);
    Cell& target = tracer.cell(to);
    const Cell& source = tracer.cell(from);
    assign(target.wide, source.wide);
    target.growth |= source.growth;
  });
}

Slot apply_promoted(Op op, DType type, DType wide, std::initializer_list<Operand> operands,
                    Where where) {
  return record({where, op, type, wide, operands}, [&](Tracer& tracer) {
    if (op == Op::div && is_integer(type) && is_real(wide)) {
      tracer.refuse("a host float makes this a division of floats in C++; convert the traced side "
                    "with cast<f32>(x), or write the host number as an integer");
    }
    return Promotion(tracer, type, wide, operands).apply(op);
  });
}

Slot select_promoted(DType type, DType wide, Operand condition, Operand a, Operand b, Where where) {
  return record({where, type, wide, condition, a, b}, [&](Tracer& tracer) {
    const Operand test = is_number(condition)
                             ? condition
                             : traced(tracer.define(DType::boolean, tracer.truth(condition)));
    return Promotion(tracer, type, wide, {a, b}).modular(0, [&](DType as, ArrayRef<Operand> x) {
      return select(as, test, x[0], x[1], where);
    });
  });
}

Slot control_value(DType type, Operand value, Where where) {
  return record({where, type, value}, [&](Tracer& tracer) {
    if (value.is_promoted && bits_of(type) < 32 && growth_of(tracer, value) != 0) {
      require_no_wrap(tracer, tracer.cell(value.slot),
                      {"a loop's bound or a switch's value", growth::any});
    }
    return variable(type, value, where);
  });
}

} // namespace cube::detail::builder
