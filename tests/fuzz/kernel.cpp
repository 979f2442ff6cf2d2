// Traces a program. Its types are chosen at run time, so this calls the untyped builder that the
// DSL stands on. So it does for branches and loops, in which it draws random numbers.

#include "program.hpp"

#include <cmath>
#include <random>
#include <ranges>

namespace fuzz {
namespace {

using namespace cube::detail;

constexpr Where here = Where::current();

struct Value {
  Slot slot;
  DType type;
  u32 width;
  /// Tells the variables in scope apart.
  u64 name = 0;

  [[nodiscard]] Operand operand() const { return {Operand::Form::traced, slot, {}}; }
};

template <class T>
Value untyped(const Var<T>& var) {
  return {slot_of(var), dtype_of<T>, var.width()};
}

Operand number(auto value) { return operand(value); }

DType unsigned_like(DType type) {
  return std::array{DType::u8, DType::u16, DType::u32, DType::u64}.at(
      static_cast<std::size_t>(std::countr_zero(size_of(type))));
}

Value convert(const Value& x, DType type) {
  return {builder::cast(type, x.operand(), here), type, x.width};
}

Value lane_of(const Value& x, Operand lane) {
  return {builder::lane(x.slot, lane, here), x.type, 1};
}

/// The language does not say which NaN an operation gives, so their bits are never looked at.
Value without_nan(const Value& x) {
  if (!is_real(x.type) && !is_small_float(x.type)) return x;
  const Value differs{builder::apply(Op::not_equal, x.type, {x.operand(), x.operand()}, here),
                      DType::boolean, x.width};
  return {builder::select(x.type, differs.operand(), number(2), x.operand(), here), x.type,
          x.width};
}

/// Where the device may flush subnormals, takes what is under `2^least` for zero, so that
/// arithmetic on it stays among the normal numbers.
Value tamed(const Value& x, const Features& wanted, int least) {
  if (wanted.subnormals || !is_real(x.type) || x.type == DType::f16) return x;
  const Value size{builder::apply(Op::abs, x.type, {x.operand()}, here), x.type, x.width};
  const Value is_tiny{
      builder::apply(Op::less, x.type, {size.operand(), number(std::ldexp(1.0, least))}, here),
      DType::boolean, x.width};
  return {builder::select(x.type, is_tiny.operand(), number(-0.0), x.operand(), here), x.type,
          x.width};
}

/// Whether the language fixes `op` on floats of this type on this device, given tamed operands.
bool is_fixed(Op op, DType type, const Features& wanted) {
  if (op != Op::fma || type == DType::f16) return true;
  return type == DType::bf16 ? wanted.f64_arithmetic : wanted.fused_fma;
}

void when(
    const Var<bool>& condition, const std::function<void()>& then,
    const std::function<void()>& otherwise = [] {}) {
  builder::begin_if(operand(condition), here);
  then();
  builder::begin_else();
  otherwise();
  builder::end_if();
}

template <class T, class Body>
void for_each(const Range<T>& range, const Body& body) {
  body(Var<T>(builder::begin_for(slots_of(range), here)));
  builder::end_for();
}

class Writer {
public:
  Writer(const Slice<u64>& out, const Slice<const u64>& in, const Slice<Atomic<u64>>& totals,
         const Program& program)
      : row_(out.slice(absolute_pos() * words_per_unit, (absolute_pos() + 1) * words_per_unit)),
        in_(in), totals_(totals), features_(program.features), planted_(program.planted),
        random_(program.seed) {
    for (const Value& x :
         {untyped(unit_pos()), untyped(cast<i32>(absolute_pos())), untyped(cast<u16>(cube_pos()))})
      declare(x);
    for (int i = 0; i < 4; ++i) declare(load(any_type(), any_width()));
    write(program.body);
    row_[0] = hash_;
  }

private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  template <class T, std::size_t N>
  T one_of(const std::array<T, N>& choices) {
    return choices.at(below(N));
  }

  [[nodiscard]] Value tamed(const Value& x, int least = -30) const {
    return fuzz::tamed(x, features_, least);
  }

  DType any_type() {
    using enum DType;
    return one_of(std::array{i8, i16, i32, i32, i64, u8, u16, u32, u32, u64, f16, bf16, f32, f32,
                             features_.f64_arithmetic ? f64 : f32});
  }
  u32 any_width() { return one_of(std::array{1U, 1U, 1U, 1U, 1U, 2U, 2U, 3U, 4U, 5U, 8U, 17U}); }

  /// The choice stays the same when other variables go, which lets a failure shrink.
  Value any_value() {
    const auto score = [draw = random_()](const Value& x) {
      return (x.name ^ draw) * 0x9E3779B97F4A7C15;
    };
    return *std::min_element(scope_.begin(), scope_.end(),
                             [&](const Value& a, const Value& b) { return score(a) < score(b); });
  }

  void declare(Value x) {
    x.name = random_();
    scope_.push_back(x);
  }

  Value resized(const Value& x, u32 width) {
    if (x.width == width) return x;
    const std::size_t first = below(x.width);
    std::vector<Operand> lanes(width);
    for (u32 i = 0; i < width; ++i) lanes[i] = lane_of(x, number((first + i) % x.width)).operand();
    return {builder::concat(x.type, lanes, here), x.type, width};
  }

  /// Some value in scope, or a literal, as this type.
  Value value(DType type, u32 width) {
    if (below(6) != 0) return convert(resized(any_value(), width), type);
    const f64 literal = one_of(std::array{0.0, 1.0, -1.0, 2.0, 3.0, 8.0, 31.0, 32.0, -0.0, 0.1,
                                          255.0, -1e30, 1e30, 1e-40});
    return resized({builder::cast(type, number(literal), here), type, 1}, width);
  }

  Var<u32> index_below(std::size_t limit) { return Var<u32>(value(DType::u32, 1).slot) % limit; }

  Var<bool> condition() {
    const DType type = any_value().type == DType::f32 ? DType::f32 : DType::i8;
    const Op compare = one_of(std::array{Op::less, Op::greater_equal, Op::not_equal});
    const Var<bool> first(builder::apply(
        compare, type, {tamed(value(type, 1)).operand(), tamed(value(type, 1)).operand()}, here));
    if (below(3) != 0) return first;
    return below(2) == 0 ? first && index_below(3) != 0 : first || index_below(5) == 0;
  }

  /// A number that all units of a cube agree on.
  Var<u32> uniform_below(std::size_t limit) {
    return cast<u32>(in_[cube_pos() + below(64)] >> 20) % limit;
  }

  /// Reads the input at the unit's own position, at a uniform one, or anywhere.
  Value load(DType type, u32 width) {
    const SliceSlots view = builder::reinterpret(slots_of(in_), type, width, here);
    const std::size_t length = input_words * sizeof(u64) / size_of(type) / width;
    const std::size_t pattern = below(3);
    Var<usize> index = absolute_pos() / one_of(std::array{1, 1, 4, 32}) % length;
    if (pattern != 0) index = pattern == 1 ? uniform_below(length) : index_below(length);
    return read(builder::element(view, operand(index), here), type, width);
  }

  static Value read(Slot place, DType type, u32 width) {
    return {builder::variable(type, {Operand::Form::traced, place, {}}, here), type, width};
  }

  static void store(const SliceSlots& slice, const Operand& index, const Value& x) {
    Slot place = builder::element(slice, index, here);
    builder::assign(place, x.slot);
  }

  /// Makes a value a variable in scope, and part of the result.
  void define(const Value& x) {
    declare(read(x.slot, x.type, x.width));
    observe(scope_.back());
  }

  void observe(const Value& x) {
    Value bits = without_nan(x);
    if (is_small_float(x.type)) bits = convert(bits, DType::f32);
    if (is_real(bits.type))
      bits = {builder::bit_cast(unsigned_like(bits.type), bits.slot, here),
              unsigned_like(bits.type), x.width};
    // The hash is cheap, so that compiling it does not take longer than what it watches.
    for (u32 lane = 0; lane < x.width; ++lane) {
      const Value part = lane_of(bits, number(lane));
      hash_ = hash_ * 33 + Var<u32>(convert(part, DType::u32).slot);
      if (size_of(x.type) == 8)
        hash_ = hash_ * 33 + cast<u32>(Var<u64>(convert(part, DType::u64).slot) >> 32);
    }
  }

  void compute() {
    using enum Op;
    const DType type = any_type();
    const u32 width = any_width();
    Op op =
        is_real(type)
            ? one_of(std::array{add,        sub,      mul,       div,  rem,   min,  max,   clamp,
                                abs,        negate,   fma,       sqrt, floor, ceil, trunc, round,
                                round_even, copysign, div_exact, less, equal, isinf})
            : one_of(std::array{add,          sub,        mul,           div,
                                rem,          min,        max,           clamp,
                                abs,          negate,     invert,        bit_and,
                                bit_or,       bit_xor,    shift_left,    shift_right,
                                shift_right,  count_ones, leading_zeros, trailing_zeros,
                                reverse_bits, mul_hi,     add_sat,       sub_sat,
                                less_equal,   greater});
    if (type == DType::u32 && below(4) == 0) op = one_of(std::array{dot4, byte_permute});
    std::array x{value(type, width), without_nan(value(type, below(4) == 0 ? 1 : width)),
                 value(type, width)};
    if (!is_fixed(op, type, features_)) op = mul_exact;
    if (op != mul_exact && op != div_exact && op != rem && op != sqrt && op != copysign) {
      for (Value& operand : x) operand = tamed(operand);
    }
    const DType as = planted_ && op == shift_right ? unsigned_like(type) : type;
    const Slot slot = [&] {
      const auto is = [&](std::initializer_list<Op> ops) {
        return std::find(ops.begin(), ops.end(), op) != ops.end();
      };
      if (is({clamp, fma, dot4, byte_permute}))
        return builder::apply(op, as, {x[0].operand(), x[1].operand(), x[2].operand()}, here);
      if (is({abs, negate, invert, sqrt, floor, ceil, trunc, round, round_even, isinf, count_ones,
              leading_zeros, trailing_zeros, reverse_bits})) {
        return builder::apply(op, as, {x[0].operand()}, here);
      }
      return builder::apply(op, as, {x[0].operand(), x[1].operand()}, here);
    }();
    const Value result{slot, gives_bool(op) ? DType::boolean : type, width};
    define(
        gives_bool(op) && below(2) == 0
            ? Value{builder::select(type, result.operand(), x[0].operand(), x[2].operand(), here),
                    type, width}
            : result);
  }

  void convert_some() {
    const Value x = value(any_type(), any_width());
    const DType type = any_type();
    const std::size_t bytes = size_of(x.type) * x.width;
    if (below(3) == 0 && bytes % size_of(type) == 0 && bytes / size_of(type) <= 32) {
      define({builder::bit_cast(type, without_nan(x).slot, here), type,
              static_cast<u32>(bytes / size_of(type))});
    } else {
      define(convert(x, below(3) == 0 ? one_of(std::array{DType::e4m3, DType::e5m2, DType::e2m1,
                                                          DType::ue8m0, DType::boolean})
                                      : type));
    }
  }

  void use_lanes() {
    const Value x = value(any_type(), any_width());
    const auto reduction =
        one_of(std::array{Reduction::sum, Reduction::product, Reduction::min, Reduction::max});
    define({builder::reduce(reduction, tamed(x, -3).slot, here), x.type, 1});
    const Value copy = read(x.slot, x.type, x.width);
    Slot lane = lane_of(copy, operand(index_below(x.width))).slot;
    builder::assign(lane, value(x.type, 1).slot);
    define(lane_of(copy, operand(index_below(x.width))));
  }

  void use_array() {
    const DType type = any_type();
    const u32 width = one_of(std::array{1U, 1U, 2U, 3U});
    const std::size_t length = 1 + below(5);
    const SliceSlots array = builder::array(type, static_cast<i64>(length), width, here);
    for (std::size_t i = 0; i < length; ++i) store(array, number(i), value(type, width));
    const auto index = [&] {
      if (below(3) == 0) return number(below(length));
      return operand(below(2) == 0 ? uniform_below(length) : index_below(length));
    };
    when(condition(), [&] {
      const Operand place = index();
      store(array, place, value(type, width));
    });
    define(read(builder::element(array, index(), here), type, width));
  }

  void use_buffer() {
    const DType type = any_type();
    define(load(type, any_width()));
    const u32 width = one_of(std::array{1U, 2U, 3U, 4U});
    const SliceSlots own =
        builder::reinterpret(slots_of(row_.slice(1, words_per_unit)), type, width, here);
    const Var<u32> index = index_below((words_per_unit - 1) * sizeof(u64) / size_of(type) / width);
    store(own, operand(index), without_nan(value(type, width)));
    define(untyped(Var<u64>(row_[1 + below(words_per_unit - 1)])));
  }

  /// Each total has one operation that commutes, so the order of the units does not show.
  void use_atomic() {
    const Var<u64> x(value(DType::u64, 1).slot);
    switch (features_.atomics_64 ? below(total_words) : total_words) {
    case 0: totals_[0].fetch_add(x); break;
    case 1: totals_[1].fetch_xor(x); break;
    case 2: totals_[2].fetch_max(x); break;
    default: totals_.as<Atomic<i32>>()[6 + index_below(2)].fetch_min(cast<i32>(x));
    }
  }

  void use_plane() {
    const Value x = value(any_type(), one_of(std::array{1U, 1U, 2U}));
    if (below(2) == 0) {
      const auto scan = one_of(std::array{Scan::total, Scan::inclusive, Scan::exclusive});
      const auto reduction =
          one_of(std::array{Reduction::sum, Reduction::product, Reduction::min, Reduction::max});
      define({builder::plane_reduce(scan, reduction, tamed(x, -1).slot, here), x.type, x.width});
      return;
    }
    define(untyped(plane_ballot(condition())));
    const Var<u64> active = plane_ballot(true);
    const Var<u32> wanted = index_below(plane_dim());
    const Var<u32> source = select((active >> wanted & 1) != 0, wanted, trailing_zeros(active));
    define({builder::shuffle(x.slot, slot_of(source), here), x.type, x.width});
  }

  /// Units that have terminated write nothing, so the others fill in for them first.
  void use_shared() {
    if (!together_) return use_array();
    const DType type = any_type();
    const u32 width = one_of(std::array{1U, 1U, 2U, 4U});
    const SliceSlots shared = builder::shared(type, cube_dim(), width, here);
    if (may_have_terminated_) {
      const Shared<Atomic<u32>> writer(1);
      writer[0].store(0);
      sync_cube();
      writer[0].fetch_max(unit_pos());
      cube_if (uniform_load(writer[0]) == unit_pos()) {
        cube_for (i, range(cube_dim()))
          store(shared, operand(i), convert(untyped(cast<u32>(i)), type));
      }
      sync_cube();
    }
    store(shared, operand(unit_pos()), value(type, width));
    below(4) == 0 ? sync_storage() : sync_cube();
    define(read(builder::element(shared, operand(index_below(cube_dim())), here), type, width));
    sync_cube();
  }

  /// A `usize` of known or unknown range, often near where 32 bits end.
  Var<usize> simple_index() {
    switch (below(8)) {
    case 0: return absolute_pos();
    case 1: return below(2) == 0 ? cube_pos() : cube_count();
    case 2: return in_.len();
    case 3: return Var<usize>(convert(value(any_type(), 1), DType::usize).slot);
    case 4: return cast<usize>(cast<i32>(unit_pos()) - 3);
    case 5: return Var<usize>(convert(some_index(), DType::usize).slot);
    default:
      return one_of(std::to_array<u64>({0, 1, 3, 16, 31, 32, 40, 70000, 0x7FFF'FFFF, 0x8000'0000,
                                        0xFFFF'FFFF, 0x1'0000'0000, ~u64{0}, ~u64{7}}));
    }
  }

  /// A `usize` variable in scope, or else a new one.
  Value some_index() {
    for (const Value& x : std::views::reverse(scope_)) {
      if (x.type == DType::usize && x.width == 1 && below(2) == 0) return x;
    }
    return untyped(absolute_pos());
  }

  Var<usize> index_expression(std::size_t depth) { // NOLINT(misc-no-recursion)
    using enum Op;
    if (depth == 0) return simple_index();
    const Var<usize> a = index_expression(below(depth));
    const Var<usize> b = index_expression(below(depth));
    if (below(10) == 0) return select(a < b, a - b, simple_index());
    const Op op = one_of(std::array{add, add, sub, sub, mul, mul, div, rem, bit_and, bit_or,
                                    bit_xor, shift_left, shift_right, min, max});
    return Var<usize>(builder::apply(op, DType::usize, {operand(a), operand(b)}, here));
  }

  /// Each use needs other bits of the index.
  void use_index() {
    const Var<usize> index = index_expression(4);
    switch (below(9)) {
    case 0: return define(untyped(index));
    case 1: return define(convert(untyped(index), any_type()));
    case 2: return define(untyped(index < index_expression(2)));
    case 3: return define(untyped(Var<u64>(in_[index % in_.len()])));
    case 4: return when(index < in_.len(), [&] { hash_ += cast<u32>(in_[index]); });
    case 5: return define(untyped(cast<u32>(in_.slice(index, index_expression(2)).len())));
    case 6:
      return for_each(range(index, index + index_below(4)),
                      [&](const Var<usize>& i) { hash_ += cast<u32>(i >> below(40)); });
    case 7: return declare(untyped(Var<usize>(index)));
    default:
      assigned_.push_back(some_index());
      builder::assign(assigned_.back().slot, slot_of(index));
    }
  }

  /// `(a * b + c) / d` on operands of several widths, which must be what C++ computes.
  void promote() {
    using enum DType;
    const auto [small, large, wide] = one_of(std::to_array<std::array<DType, 3>>(
        {{u8, u8, i32}, {i8, i8, i32}, {u8, i16, i32}, {u8, u16, i32}, {u16, u32, usize}}));
    const cube::u32 width = one_of(std::array{1U, 1U, 2U, 4U});
    const std::array x{value(small, width), value(large, width), value(small, 1), value(large, 1)};
    Operand promoted = x[0].operand();
    Value wanted = convert(x[0], wide);
    for (std::size_t i = 1; i < x.size(); ++i) {
      const Op op = std::array{Op::mul, Op::add, Op::div}.at(i - 1);
      promoted.slot = builder::apply_promoted(op, large, wide, {promoted, x.at(i).operand()}, here);
      promoted.is_promoted = true;
      wanted.slot = builder::apply(op, wide, {wanted.operand(), x.at(i).operand()}, here);
    }
    const Value got{builder::cast(wide, promoted, here), wide, width};
    cube_assert(all(Var<Vector<bool>>(
        builder::apply(Op::equal, wide, {got.operand(), wanted.operand()}, here))));
    define(got);
  }

  void use_table() {
    const DType type = any_type();
    const u32 width = one_of(std::array{1U, 1U, 2U, 3U});
    const std::size_t length = 1 + below(40);
    std::string bytes(length * width * size_of(type), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    const SliceSlots table = builder::table(type, width, bytes, here);
    const Var<u32> index = below(2) == 0 ? uniform_below(length) : index_below(length);
    define(read(builder::element(table, operand(index), here), type, width));
    define(convert(value(any_type(), width), one_of(std::array{DType::e2m3, DType::e3m2})));
  }

  /// What an array in a struct does.
  void use_choice() {
    const DType type = any_type();
    std::vector<Slot> options(1 + below(5));
    for (Slot& option : options) option = value(type, 1).slot;
    const auto chosen = [&] {
      return builder::choice(options, operand(index_below(options.size())), 0, here);
    };
    when(condition(), [&] {
      Slot place = chosen();
      builder::assign(place, value(type, 1).slot);
    });
    define(read(chosen(), type, 1));
  }

  /// A comparison of mixed signs must agree with one in which both sides have 65 bits.
  void compare_signs() {
    using enum DType;
    const Op op = one_of(std::array{Op::equal, Op::not_equal, Op::less, Op::less_equal, Op::greater,
                                    Op::greater_equal});
    std::array x{value(one_of(std::array{i8, i32, i64}), 1),
                 value(one_of(std::array{u16, u32, u64, usize}), 1)};
    const Var<bool> is_negative(
        builder::apply(Op::less, x[0].type, {x[0].operand(), number(0)}, here));
    std::array wide{Var<cube::u64>(convert(x[0], u64).slot),
                    Var<cube::u64>(convert(x[1], u64).slot)};
    cube_if (is_negative) {
      wide[0] = 0;
      wide[1] = 1;
    }
    const std::size_t left = below(2);
    const Var<bool> got(
        builder::compare_numbers(op, x.at(left).operand(), x.at(1 - left).operand(), here));
    cube_assert(got == Var<bool>(builder::apply(
                           op, u64, {operand(wide.at(left)), operand(wide.at(1 - left))}, here)));
    define(untyped(got));
  }

  /// On the unit's own words, so that the order of the units does not show.
  void use_float_atomic() {
    const bool has_f64 = features_.f64_arithmetic && features_.atomics_64;
    const DType type =
        one_of(std::array{DType::f16, DType::bf16, has_f64 ? DType::f64 : DType::f32});
    const u32 width = one_of(std::array{1U, 1U, 2U, 3U});
    const SliceSlots own =
        builder::reinterpret(slots_of(row_.slice(1, words_per_unit)), type, width, here);
    const Var<u32> index = index_below((words_per_unit - 1) * sizeof(u64) / size_of(type) / width);
    const auto update = [&](Update kind) {
      const Value x = tamed(without_nan(value(type, width)));
      return Value{builder::atomic(kind, builder::element(own, operand(index), here), x.operand(),
                                   number(2), here),
                   type, width};
    };
    update(Update::store);
    define(update(one_of(std::array{Update::add, Update::add, Update::sub, Update::min, Update::max,
                                    Update::compare_exchange})));
    define(update(Update::swap));
  }

  /// The calls take other arguments, and mostly trace the same body.
  void call(const Statement& statement) { // NOLINT(misc-no-recursion)
    const std::array outer{together_, in_loop_, loop_together_, in_function_};
    together_ = in_loop_ = loop_together_ = false;
    in_function_ = true;
    const bool is_called = below(4) != 0;
    const std::array names{random_(), random_()};
    const std::array types{any_type(), below(3) == 0 ? DType::usize : any_type()};
    const std::array widths{any_width(), 1U};
    const DType stored = any_type();
    for (std::size_t calls = 1 + below(2); calls > 0; --calls) {
      random_.seed(statement.seed + calls);
      const SliceSlots array = builder::array(stored, 3, 1, here);
      for (int i = 0; i < 3; ++i) store(array, number(i), value(stored, 1));
      for (std::size_t i = 0; i < names.size(); ++i) {
        scope_.push_back(value(types.at(i), widths.at(i)));
        scope_.back().name = names.at(i);
      }
      builder::begin_function(is_called, here);
      write(statement.body);
      const Var<u32> index = index_below(3);
      observe(read(builder::element(array, number(1), here), stored, 1));
      store(array, operand(index), value(stored, 1));
      builder::end_function();
      observe(read(builder::element(array, operand(index_below(3)), here), stored, 1));
      observe_assigned();
      scope_.resize(scope_.size() - names.size());
    }
    std::tie(together_, in_loop_, loop_together_, in_function_) = std::tuple_cat(outer);
  }

  void leave() {
    if (in_function_ && below(2) == 0)
      return when(condition(), [] { builder::exit(Exit::function, here); });
    const std::size_t how = below(4);
    // A loop with barriers must be left by all units together.
    const bool terminates = !in_loop_ || how == 0 || (loop_together_ && !together_);
    const bool uniformly = !terminates && loop_together_;
    cube_if (uniformly ? uniform_below(2) == 0
                       : condition() && index_below(terminates ? 4 : 2) == 0) {
      if (terminates) row_[0] = hash_;
      builder::exit(terminates ? Exit::kernel : std::array{Exit::loop, Exit::iteration}.at(how % 2),
                    here);
    }
    may_have_terminated_ |= terminates;
  }

  void branch(const Statement& statement) { // NOLINT(misc-no-recursion)
    const bool uniform = statement.kind == Kind::uniform_branch;
    const bool outer = std::exchange(together_, together_ && uniform);
    when(
        uniform ? uniform_below(3) != 0 : condition(),
        [&] {
          hash_ += 1;
          write(statement.body);
        },
        [&] { write(statement.otherwise); });
    together_ = outer;
  }

  void loop(const Statement& statement) { // NOLINT(misc-no-recursion)
    const bool uniform = statement.kind == Kind::uniform_loop;
    const std::array outer{together_, in_loop_, loop_together_};
    loop_together_ = together_ = together_ && uniform;
    in_loop_ = true;
    // A later statement of the body may terminate before an earlier one's next iteration.
    may_have_terminated_ = true;
    const auto bound = [&] { return cast<i32>(uniform ? uniform_below(5) : index_below(5)) - 1; };
    const auto body = [&](const Var<i32>& counter) {
      declare(untyped(Var<i32>(counter)));
      write(statement.body);
      scope_.pop_back();
    };
    const std::size_t form = below(4);
    if (form == 0) {
      Var<i32> left = bound();
      builder::begin_while(here);
      builder::begin_if(operand(left-- > 0), here);
      body(left);
      builder::end_while();
    } else if (form == 1) {
      for_each(range<i32>(2, -1, -2).unroll(), body);
    } else {
      const Var<i32> begin = bound();
      const Var<i32> end = bound();
      const Var<i32> step = below(2) == 0 ? bound() : select<i32>(begin < end, 1, -1);
      for_each(range(begin, end, step).unroll(form == 2 ? 1 : 2), body);
    }
    std::tie(together_, in_loop_, loop_together_) = std::tuple_cat(outer);
  }

  void write(const std::vector<Statement>& body) { // NOLINT(misc-no-recursion)
    const std::size_t outer = scope_.size();
    for (const Statement& statement : body) {
      random_.seed(statement.seed);
      switch (statement.kind) {
      case Kind::compute: compute(); break;
      case Kind::convert: convert_some(); break;
      case Kind::lanes: use_lanes(); break;
      case Kind::array: use_array(); break;
      case Kind::buffer: use_buffer(); break;
      case Kind::atomic: use_atomic(); break;
      case Kind::plane: use_plane(); break;
      case Kind::shared: use_shared(); break;
      case Kind::exit: leave(); break;
      case Kind::index: use_index(); break;
      case Kind::promotion: promote(); break;
      case Kind::function: call(statement); break;
      case Kind::table: use_table(); break;
      case Kind::choice: use_choice(); break;
      case Kind::signs: compare_signs(); break;
      case Kind::float_atomic: use_float_atomic(); break;
      case Kind::branch:
      case Kind::uniform_branch: branch(statement); break;
      case Kind::loop:
      case Kind::uniform_loop: loop(statement); break;
      case Kind::assign: {
        Value target = any_value();
        builder::assign(target.slot, value(target.type, target.width).slot);
        assigned_.push_back(target);
      }
      }
      // What a nested block assigned shows once the block has ended.
      if (!statement.body.empty()) observe_assigned();
    }
    scope_.resize(outer);
  }

  void observe_assigned() {
    for (const Value& x : scope_) {
      const auto is_it = [&](const Value& other) { return other.slot.index == x.slot.index; };
      if (std::any_of(assigned_.begin(), assigned_.end(), is_it)) observe(x);
    }
  }

  Slice<u64> row_;
  Slice<const u64> in_;
  Slice<Atomic<u64>> totals_;
  Features features_;
  bool planted_;
  std::mt19937_64 random_;
  Var<u32> hash_ = 1;
  std::vector<Value> scope_;
  std::vector<Value> assigned_;
  /// Whether all live units of the cube are here, and at the start of the innermost loop.
  bool together_ = true;
  bool loop_together_ = false;
  bool in_loop_ = false;
  bool in_function_ = false;
  bool may_have_terminated_ = false;
};

} // namespace

void kernel(Slice<u64> out, Slice<const u64> in, Slice<Atomic<u64>> totals,
            Comptime<Program> program) {
  const Writer writer(out, in, totals, program);
}

} // namespace fuzz
