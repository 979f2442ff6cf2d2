#include "stdlib/quant/codec.hpp"

#include <cmath>

namespace cube::detail {
namespace {

using Floats = Var<Vector<f32>>;

template <class T, class Fn>
auto each_lane(const Var<Vector<T>>& x, Fn fn) {
  std::vector<decltype(fn(x[0]))> lanes;
  lanes.reserve(x.width());
  for (u32 lane = 0; lane < x.width(); ++lane) lanes.push_back(fn(x[lane]));
  return concat(lanes);
}

template <class T>
Var<Vector<u32>> magnitudes(const Var<T>& x) {
  return bit_cast<u32>(x) & 0x7FFFFFFF;
}

/// Devices differ in the NaN that a cast gives, so one is chosen here.
template <class Small>
Fields encode_byte(const Floats& quotients) {
  return select(isnan(quotients), 0x7F, cast<u32>(bit_cast<u8>(cast<Small>(quotients))));
}

Fields encode_e2m1(const Floats& quotients) {
  return each_lane(quotients, [](const Var<f32>& x) -> Var<u32> {
    return bit_cast<u8>(concat(std::vector{cast<e2m1>(x), Var<e2m1>()}))[0];
  });
}

/// Fields from a product with the divisor's reciprocal. They are the quotient's, unless it is next
/// to a tie or out of range.
struct Guess {
  Fields fields;
  Var<bool> is_sure;
};

Guess guess_integer(const Floats& products, f32 limit) {
  constexpr f32 rounder = 0x1.8p23F;
  const Floats shifted = products + rounder;
  const Floats misses = products - (shifted - rounder);
  return {bit_cast<u32>(shifted) - std::bit_cast<u32>(rounder),
          reduce_max(magnitudes(misses)) < std::bit_cast<u32>(0.5F - limit * 0x1p-21F)};
}

/// Adding an anchor whose last place is one step of the format rounds to that format. The anchor's
/// own low bits are the code's exponent, so the sum's low bits are the code.
Guess guess_float(const Floats& x, const Var<f32>& inverse, QuantValue value) {
  constexpr f32 margin = 0x1p-20F;
  const bool is_nibble = value == QuantValue::e2m1;
  const u32 mantissa = is_nibble ? 1 : value == QuantValue::e5m2 ? 2 : 3;
  const u32 sign = is_nibble ? 3 : 7;
  const u32 least_exponent = 129 - (1U << (sign - mantissa - 1));
  const Floats sizes = bit_cast<f32>(magnitudes(x));
  const auto exponents = max(bit_cast<u32>(sizes * inverse) >> 23, least_exponent);
  const Floats anchors = bit_cast<f32>(exponents * ((1U << 23U) + (1U << mantissa)) +
                                       (((23 - mantissa) << 23U) - (least_exponent << mantissa)));
  const Var<f32> lower = inverse * (1 - margin);
  const Var<f32> upper = inverse * (1 + margin);
  const Fields low = bit_cast<u32>(sizes * lower + anchors);
  const Fields high = bit_cast<u32>(sizes * upper + anchors);
  return {(low & 0x7F) | bit_cast<u32>(x) >> 31 << sign, reduce_max(low ^ high) == 0};
}

template <class Word>
void store_words(const Slice<u8>& values, const Var<usize>& index, const Fields& fields, u32 bits) {
  constexpr u32 word_bits = 8 * sizeof(Word);
  std::vector<Var<u32>> words(fields.width() * bits / word_bits);
  for (u32 lane = 0; lane < fields.width(); ++lane)
    words[lane * bits / word_bits] |= fields[lane] << (lane * bits % word_bits);
  values.as<Word>(words.size())[index] = cast<Word>(concat(words));
}

} // namespace

Floats decode_e2m1(const Fields& fields) {
  // Each nibble is twice the magnitude of one code.
  constexpr u32 doubled = 0xC8643210;
  const Floats sizes =
      cast<f32>(cast<i32>(splat(doubled, fields.width()) >> (fields << 2) & 15)) * 0.5F;
  return bit_cast<f32>(bit_cast<u32>(sizes) | (fields & 8) << 28);
}

Floats scaled(const Floats& values, const Floats& scale, f32 least) {
  Floats products = values * scale;
  if (features().subnormals) return products;
  const f32 safe = 2 * std::numeric_limits<f32>::min() / std::min(least, 1.0F);
  cube_if (reduce_min(magnitudes(scale)) < std::bit_cast<u32>(safe))
    products = mul_exact(values, scale);
  return products;
}

Var<f32> Codec::entry(const Var<u32>& field) const {
  if (tables_) return (*tables_)[field];
  std::vector<Var<f32>> choices(scheme_.table().begin(), scheme_.table().end());
  for (u32 bit = 1; bit < choices.size(); bit *= 2) {
    for (u32 i = 0; i < choices.size(); i += 2 * bit)
      choices[i] = select((field & bit) != 0, choices[i + bit], choices[i]);
  }
  return choices[0];
}

Floats Codec::decode(const Fields& fields, const Var<Vector<i32>>& zero) const {
  if (scheme_.mode() == QuantMode::lookup)
    return each_lane(fields, [&](const Var<u32>& field) { return entry(field); });
  switch (scheme_.value()) {
  case QuantValue::e5m2: return bit_cast<e5m2>(cast<u8>(fields));
  case QuantValue::e4m3: return bit_cast<e4m3>(cast<u8>(fields));
  case QuantValue::e2m1: return decode_e2m1(fields);
  default: break;
  }
  const u32 spare = 32 - scheme_.bits();
  const auto values = bit_cast<i32>(fields << spare) >> spare;
  return cast<f32>(scheme_.mode() == QuantMode::affine ? values - zero : values);
}

f32 Codec::least() const {
  if (scheme_.mode() != QuantMode::lookup) return scheme_.is_integer() ? 1 : 0x1p-16F;
  f32 least = scheme_.table().empty() ? std::numeric_limits<f32>::min() : 1;
  for (const f32 value : scheme_.table())
    least = value == 0 ? least : std::min(least, std::abs(value));
  return least;
}

/// Bisects. The first two steps choose among constants, and the others read the limits.
Var<u32> Codec::nearest_entry(const Var<f32>& quotient, const TableOrder& order) const {
  const auto count = static_cast<u32>(order.fields.size());
  const Slice<const f32> tables = tables_.value(); // NOLINT(*-optional-access): encoders have them
  const u32 quarter = count / 4;
  const Var<bool> is_high = quotient > order.limits[2 * quarter - 1];
  const Var<bool> is_odd =
      quotient > select<f32>(is_high, order.limits[3 * quarter - 1], order.limits[quarter - 1]);
  Var<u32> rank = select<u32>(is_high, 2 * quarter, 0) + select<u32>(is_odd, quarter, 0);
  for (u32 step = quarter / 2; step != 0; step /= 2)
    rank = select(quotient > tables[rank + (count + step - 1)], rank + step, rank);
  if (std::is_sorted(order.fields.begin(), order.fields.end())) return rank;
  return select(isnan(quotient), 0, bit_cast<u32>(tables[rank + 2 * count]));
}

Fields Codec::clamped(const Var<Vector<i32>>& values, const Var<Vector<i32>>& zero) const {
  const auto least = static_cast<i32>(scheme_.min_value());
  const auto greatest = static_cast<i32>(scheme_.max_value());
  const auto fields = scheme_.mode() == QuantMode::affine
                          ? clamp(values, least - zero, greatest - zero) + zero
                          : clamp(values, least, greatest);
  return bit_cast<u32>(fields) & ((1U << scheme_.bits()) - 1);
}

Fields Codec::encode(const Floats& quotients, const Var<Vector<i32>>& zero) const {
  if (scheme_.mode() == QuantMode::lookup) {
    const TableOrder order(scheme_.table());
    return each_lane(quotients, [&](const Var<f32>& x) { return nearest_entry(x, order); });
  }
  // The cast saturates infinity and takes NaN to zero.
  if (scheme_.is_integer()) return clamped(cast<i32>(round_even(quotients)), zero);
  if (scheme_.value() == QuantValue::e2m1) return encode_e2m1(quotients);
  return scheme_.value() == QuantValue::e5m2 ? encode_byte<e5m2>(quotients)
                                             : encode_byte<e4m3>(quotients);
}

f32 Codec::safe_divisor() const {
  const f32 largest = scheme_.mode() == QuantMode::affine
                          ? scheme_.max_value() - scheme_.min_value()
                          : largest_value(scheme_);
  return std::min(65000 / largest, std::numeric_limits<f32>::max());
}

Var<u32> Codec::nearer_to_zero(const Var<u32>& field, const Var<f32>& value) const {
  const u32 count = 1U << scheme_.bits();
  if (scheme_.mode() != QuantMode::lookup)
    return select((value < 0) & scheme_.is_integer(), field + 1, field - 1) % count;
  // The last third of the tables has the fields in order.
  const Slice<const f32> tables = tables_.value(); // NOLINT(*-optional-access): encoders have them
  Var<u32> found = field;
  cube_for (i, range<u32>(0, count).unroll(1)) {
    const Var<u32> other = bit_cast<u32>(tables[2 * count + select(value < 0, count - 1 - i, i)]);
    found = select(abs(tables[other]) < abs(value), other, found);
  }
  return found;
}

Var<u32> Codec::finite_field(const Var<f32>& x, const Var<f32>& divisor,
                             const Var<i32>& zero) const {
  Var<u32> field = encode(div_exact(x, divisor), zero)[0];
  const Var<f32> value = decode(field, zero)[0];
  const Var<f32> size = abs(value * divisor);
  const Var<u32> bits = magnitudes(x)[0];
  const Var<bool> is_f16 = (bits <= std::bit_cast<u32>(65504.0F)) & ((bits & 0x1FFF) == 0);
  const Var<bool> is_bf16 = isfinite(x) & ((bits & 0xFFFF) == 0);
  cube_if ((is_f16 & (size >= f16_overflow)) | (is_bf16 & (size >= bf16_overflow)) |
           (isinf(size) & !isnan(x)))
    field = nearer_to_zero(field, value);
  return field;
}

Fields Codec::quantize_safe(const Floats& x, const Floats& divisors,
                            const Var<Vector<i32>>& zero) const {
  if (plane_dim() >= 32) return encode(div_exact(x, divisors), zero);
  // A CPU keeps the order of the steps, and has no registers for all lanes between two.
  std::vector<Fields> fields;
  fields.reserve(x.width());
  for (u32 lane = 0; lane < x.width(); ++lane) {
    const auto own = [&](const auto& all) { return lanes_of(all, lane % all.width(), 1); };
    fields.push_back(encode(div_exact(own(x), own(divisors)), own(zero)));
  }
  return concat(fields);
}

bool Codec::by_power() const {
  return scheme_.scale_type() == ScaleType::ue8m0 && !scheme_.global_type() &&
         scheme_.mode() != QuantMode::lookup;
}

bool Codec::always_divides() const {
  return !by_power() && (scheme_.mode() == QuantMode::lookup ||
                         (features().exact_division && scheme_.is_integer()));
}

// The rare way is a loop, so that it takes no registers from the usual one.
Fields Codec::quantize_exactly(const Floats& x, const Floats& divisors,
                               const Var<Vector<i32>>& zero) const {
  Fields fields = splat(0U, x.width());
  cube_if (reduce_max(divisors) >= safe_divisor()) {
    const auto rotated = []<class T>(const Var<Vector<T>>& lanes, const Var<T>& last) {
      if (lanes.width() == 1) return splat(last, 1);
      return concat(std::vector{lanes_of(lanes, 1, lanes.width() - 1), splat(last, 1)});
    };
    Floats left = divisors;
    Var<Vector<i32>> zeros = zero;
    // Numbers leave at one end, and their fields come in at the other.
    fields = bit_cast<u32>(x);
    cube_for (lane, range<u32>(0, x.width()).unroll(1)) {
      fields = rotated(fields, finite_field(bit_cast<f32>(fields[0]), left[0], zeros[0]));
      left = rotated(left, Var<f32>(left[0]));
      zeros = rotated(zeros, Var<i32>(zeros[0]));
    }
  } cube_else {
    fields = quantize_safe(x, divisors, zero);
  }
  return fields;
}

Fields Codec::quantize(const Floats& x, const Var<f32>& divisor, const Var<i32>& zero) const {
  constexpr u32 one = std::bit_cast<u32>(1.0F);
  const auto exactly = [&] { return quantize_exactly(x, divisor, zero); };
  if (always_divides()) return exactly();

  // With such a divisor, a subnormal on either side of the division ends as zero, and nothing comes
  // back infinite.
  constexpr u32 least = std::bit_cast<u32>(0x1p-60F);
  Var<bool> is_sure = bit_cast<u32>(divisor) - least < std::bit_cast<u32>(safe_divisor()) - least;
  Fields fields = splat(0U, x.width());
  if (by_power()) {
    fields = encode(x * bit_cast<f32>(2 * one - bit_cast<u32>(divisor)), zero);
  } else {
    const Var<f32> inverse = [&] {
      const FastMath approximate;
      return 1 / divisor;
    }();
    const f32 largest = largest_value(scheme_);
    const f32 limit = scheme_.is_integer() ? 2 * largest + 2 : 1.01F * largest;
    const Guess guess = scheme_.is_integer() ? guess_integer(x * inverse, limit)
                                             : guess_float(x, inverse, scheme_.value());
    is_sure &= guess.is_sure & (bit_cast<f32>(reduce_max(magnitudes(x))) < divisor * limit);
    fields = scheme_.is_integer() ? clamped(bit_cast<i32>(guess.fields), zero) : guess.fields;
  }
  cube_if (!is_sure) fields = exactly();
  return fields;
}

void Codec::store(const Slice<u8>& values, const Var<usize>& index, const Fields& fields) const {
  const u32 bits = scheme_.bits();
  if (fields.width() * bits % 32 == 0) return store_words<u32>(values, index, fields, bits);
  if (fields.width() * bits % 16 == 0) return store_words<u16>(values, index, fields, bits);
  store_words<u8>(values, index, fields, bits);
}

} // namespace cube::detail
