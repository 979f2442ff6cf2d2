// Reads any scheme whose values are packed along rows, with a scale for each 16 or more of a row.

#include "stdlib/quant/scales.hpp"
#include "stdlib/tile/bytes.hpp"
#include "stdlib/tile/narrowing.hpp"
#include "stdlib/tile/weights.hpp"

#include <cmath>

namespace cube::detail {
namespace {

constexpr u32 run = 32;
constexpr u32 table_words = 256 * 32;

/// The least magnitude but zero that a scheme gives a scale to multiply.
f32 least_value(const QuantScheme& scheme) {
  if (scheme.value() == QuantValue::e4m3) return 0x1p-9F;
  if (scheme.value() == QuantValue::e5m2) return 0x1p-16F;
  f32 least = scheme.mode() == QuantMode::lookup ? INFINITY : scheme.is_integer() ? 1 : 0.5F;
  for (const f32 entry : scheme.table())
    least = entry == 0 ? least : std::min(least, std::abs(entry));
  return least;
}

/// Integers cost less to compute than to look up.
bool needs_table(const QuantScheme& scheme) {
  return scheme.value() == QuantValue::e2m1 || scheme.mode() == QuantMode::lookup;
}

bool is_fp8(const QuantScheme& scheme) { return scheme.bits() == 8 && !scheme.is_integer(); }

template <class F>
f32 field_base(u32 bits) {
  return whole_base<F> + static_cast<f32>(1U << (bits - 1));
}

/// The signed fields of 2 or 4 `bits` in these words, plus `field_base`. Each is put into the last
/// digits of a float whose unit is 1.
template <class F>
Var<Vector<F>> raised_fields(const Var<Vector<u32>>& words, u32 bits) {
  const u32 sign = 1U << (bits - 1);
  const u32 mask = (2 * sign - 1) * 0x10001U;
  const u32 flipped = (F(whole_base<F>).bits() | sign) * 0x10001U;
  std::vector<Var<u32>> pairs;
  for (u32 bit = 0; bit < 32 * words.width(); bit += 2 * bits) {
    const Var<u32> word = words[bit / 32];
    const Var<u32> both =
        byte_permute(word >> bit % 8, word >> (bit % 8 + bits), 0x4400 + bit / 8 % 4 * 0x1111);
    // ptxas takes two instructions for two constants.
    pairs.push_back(features().inline_ptx ? inline_ptx<u32>("lop3.b32 %0, %1, %2, %3, 0x6A;", both,
                                                            Var<u32>(mask), Var<u32>(flipped))
                                          : Var<u32>((both & mask) ^ flipped));
  }
  return bit_cast<F>(concat(pairs));
}

/// The two numbers of each byte of nibbles, in shared memory. Each unit of a plane has a copy in a
/// bank of its own, so a pair of weights costs an address and a load, whatever the format.
template <class F>
class PairTable {
public:
  PairTable() : words_(table_words) {}

  void fill(const std::array<f32, 16>& numbers) const {
    Var<u32> own;
    for (u32 nibble = 0; nibble < numbers.size(); ++nibble)
      own = select(unit_pos_plane() == nibble, u32{F(numbers.at(nibble)).bits()}, own);
    cube_for (i, range(unit_pos(), 256 * 8, cube_dim())) {
      const Var<u32> second = plane_shuffle(own, i / 128);
      words_.template as<u32>(4)[i] = plane_shuffle(own, i / 8 % 16) | second << 16;
    }
    sync_cube();
  }

  [[nodiscard]] Var<Vector<F>> look_up(const Var<Vector<u32>>& nibbles) const {
    std::vector<Var<u32>> pairs;
    for (u32 byte = 0; byte < 4 * nibbles.width(); ++byte) {
      const Var<u32> word = nibbles[byte / 4];
      // On CUDA, one instruction picks the byte, scales it and adds the unit's number.
      pairs.push_back(
          words_.unchecked()[features().inline_ptx
                                 ? dot4(word, 32U << (byte % 4 * 8), unit_pos_plane())
                                 : (word >> (byte % 4 * 8) & 255) * 32 + unit_pos_plane()]);
    }
    return bit_cast<F>(concat(pairs));
  }

private:
  Shared<u32> words_;
};

std::array<f32, 16> table_of(const QuantScheme& scheme) {
  std::array<f32, 16> numbers{};
  for (u8 nibble = 0; nibble < 16; ++nibble)
    numbers.at(nibble) = scheme.mode() == QuantMode::lookup
                             ? scheme.table()[nibble]
                             : static_cast<f32>(e2m1::from_bits(nibble));
  return numbers;
}

/// Appends the `index`th run of so many bytes, in at least one word.
void load_words(Words& words, const Slice<const u8>& all, const Var<usize>& index, u32 bytes) {
  if (bytes == 1) words.emplace_back(all[index]);
  if (bytes == 2) words.emplace_back(all.as<u16>()[index]);
  const u32 width = std::min(bytes / 4, 4U);
  for (u32 first = 0; first < bytes / 4; first += width) {
    const Var<Vector<u32>> some = all.as<u32>(width)[index * (bytes / 4 / width) + first / width];
    for (u32 i = 0; i < width; ++i) words.push_back(some[i]);
  }
}

template <class F>
class SchemeReader final : public WeightReader<F> {
public:
  SchemeReader(const AnyOperand& weights, const QuantScheme& scheme,
               const std::vector<Slice<const u8>>& parts, const Var<usize>& k_size)
      : scheme_(scheme), values_(parts[0].unchecked()), scales_(parts[1].unchecked()),
        global_(parts[2]), zero_points_(parts[3].unchecked()), k_size_(cast<u32>(k_size)),
        block_(scheme.block().empty() ? 0 : static_cast<u32>(scheme.block().back())),
        reach_(static_cast<u32>(std::gcd<std::size_t>(k_of(weights), weight_step))) {
    // Each weight is then a multiple of the least subnormal, or a normal number.
    const ScaleType type = scheme.scale_type();
    const bool is_narrow = type == ScaleType::f16 || type == ScaleType::ue4m3;
    const bool is_table = scheme.mode() == QuantMode::lookup;
    if (goes_through_f32()) {
      narrowing_ = Narrowing::of(weights, dtype_of<F>);
    } else if (std::is_same_v<F, bf16>) {
      if (!is_narrow && (type != ScaleType::ue8m0 || is_table || is_fp8(scheme)))
        narrowing_ = {0, -126, 16};
    } else if (!is_narrow || is_table || (type == ScaleType::f16 && !scheme.is_integer())) {
      // The scales under a global factor fill the range of `ue4m3`.
      const i32 exponent = type == ScaleType::ue4m3 ? 4 : 8;
      narrowing_ = {exponent, -14 - exponent, 16};
    }
  }

  void prepare() override {
    if (needs_table(scheme_)) table_.emplace().fill(table_of(scheme_));
  }

  [[nodiscard]] Words fetch(const Var<usize>& row, const Var<u32>& step) const override {
    Var<u32> own = 4 * step + quarter();
    if (reach_ != weight_step) own = min(own, k_size_ / run - 1);
    Words words;
    load_words(words, values_, cast<u32>(row * (k_size_ / run)) + own, 4 * scheme_.bits());
    load_scales(words, row, own, run);
    return words;
  }

  [[nodiscard]] Var<Vector<F>> decode(const Words& fetched, const Var<u32>& /*step*/,
                                      u32 half) const override {
    const std::span all(fetched);
    const u32 bits = scheme_.bits();
    return weights_of(
        {vector_of(all.subspan(half * bits / 2, bits / 2)), all.subspan(bits), run, 16 * half});
  }

  [[nodiscard]] Words fetch_beside(const Var<usize>& row, const Var<u32>& number,
                                   u32 span) const override {
    const u32 length = length_in(span);
    Words words;
    for (u32 i = 0; i < span / length; ++i)
      load_scales(words, row, min(number * (span / length) + i, k_size_ / length - 1), length);
    return words;
  }

  [[nodiscard]] Var<Vector<F>> decode_staged(const StagedPiece& piece, u32 span,
                                             const Words& beside, u32 first) const override {
    return weights_of(sixteen_in(piece, span, beside, first));
  }

  [[nodiscard]] u32 scale_reach(u32 span) const override {
    return length_in(span) / scales_in(length_in(span));
  }

  [[nodiscard]] Unscaled<F> unscaled(const StagedPiece& piece, u32 span, const Words& beside,
                                     u32 first) const override {
    const Sixteen own = sixteen_in(piece, span, beside, first);
    const Var<f32> scale = narrowing_.raised(scale_of(own));
    if (table_ || scheme_.bits() == 8 || is_affine())
      return {numbers_of(own), 0, factor_of(own, scale)};
    return {raised_fields<F>(own.fields, scheme_.bits()), field_base<F>(scheme_.bits()), scale};
  }

  [[nodiscard]] Var<f32> scaled(const Var<f32>& sum) const override {
    const Var<f32> restored = narrowing_.restored(sum);
    const std::optional<Var<f32>> global = load_global(global_, scheme_);
    if (!global) return restored;
    // Tiny activations may have made subnormals of products that the global factor brings back.
    const Var<bool> is_lost = (abs(restored) < 0x1p-100F) & (abs(*global) > 1);
    return select(is_lost, INFINITY, mul_exact(restored, *global));
  }

private:
  using Some = std::span<const Var<u32>>;

  /// The fields from `first` on of a run of `length`, and that run's scales.
  struct Sixteen { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
    Var<Vector<u32>> fields;
    Some scales;
    u32 length;
    u32 first;
  };

  static Var<Vector<u32>> vector_of(Some words) {
    return concat(Words(words.begin(), words.end()));
  }

  /// `f16` has too little range to hold a scale apart from 8-bit floats.
  [[nodiscard]] bool goes_through_f32() const { return std::is_same_v<F, f16> && is_fp8(scheme_); }
  [[nodiscard]] bool is_affine() const { return scheme_.mode() == QuantMode::affine; }

  /// The most weights of a span whose scales are loaded at once.
  [[nodiscard]] u32 length_in(u32 span) const {
    const u32 length = std::min(span, reach_);
    return std::has_single_bit(block_) ? length : std::gcd(length, block_);
  }
  [[nodiscard]] u32 scales_in(u32 length) const {
    return block_ == 0 ? 1 : std::max(length / block_, 1U);
  }

  /// Appends the scales of a row's `number`th run of `length`, and then its zero points.
  void load_scales(Words& words, const Var<usize>& row, const Var<u32>& number, u32 length) const {
    const u32 count = scales_in(length);
    Var<usize> index;
    if (const Shape block = scheme_.block(); !block.empty()) {
      const u32 served = count * block_;
      index = row / (block.size() == 2 ? block[0] : 1) * ((k_size_ - 1) / served + 1) +
              number / (served / length);
    }
    load_words(words, scales_, index, count * bytes_of(scheme_.scale_type()));
    if (is_affine()) load_words(words, zero_points_, index, count);
  }

  [[nodiscard]] Sixteen sixteen_in(const StagedPiece& piece, u32 span, const Words& beside,
                                   u32 first) const {
    const u32 bits = scheme_.bits();
    const u32 skipped = first * bits / 8;
    const Var<Vector<u32>> words = bit_cast<u32>(piece.read(skipped / 16 * 16, 0, 16));
    const u32 length = length_in(span);
    const std::size_t each = beside.size() / (span / length);
    return {lanes_of(words, skipped % 16 / 4, bits / 2),
            std::span(beside).subspan(first / length * each, each), length, first % length};
  }

  [[nodiscard]] u32 scale_number(const Sixteen& own) const {
    return own.first * scales_in(own.length) / own.length;
  }
  [[nodiscard]] Var<f32> scale_of(const Sixteen& own) const {
    return scale_in(vector_of(own.scales), scale_number(own), scheme_.scale_type());
  }
  [[nodiscard]] Var<f32> zero_of(const Sixteen& own) const {
    if (!is_affine()) return 0;
    const u32 number = scale_number(own);
    const Var<u32>& word =
        own.scales[own.scales.size() - divide_up(scales_in(own.length), 4) + number / 4];
    return cast<f32>(bit_cast<i32>(word << (24 - number % 4 * 8)) >> 24);
  }

  template <class To>
  [[nodiscard]] Var<Vector<To>> floats_of(const Sixteen& own) const {
    if (scheme_.value() == QuantValue::e4m3) return cast<To>(bit_cast<e4m3>(own.fields));
    return cast<To>(bit_cast<e5m2>(own.fields));
  }

  /// What `factor_of` multiplies.
  [[nodiscard]] Var<Vector<F>> numbers_of(const Sixteen& own) const {
    const u32 bits = scheme_.bits();
    if (table_) return table_->look_up(own.fields);
    if (is_fp8(scheme_)) return floats_of<F>(own);
    if (bits == 8) return bytes_less<F>(own.fields ^ 0x80808080U, zero_of(own) + 128);
    return raised_fields<F>(own.fields, bits) - cast<F>(field_base<F>(bits) + zero_of(own));
  }

  /// What the scale multiplies.
  [[nodiscard]] Var<Vector<f32>> wide_numbers_of(const Sixteen& own) const {
    const u32 bits = scheme_.bits();
    if (table_) return cast<f32>(table_->look_up(own.fields));
    if (is_fp8(scheme_)) return floats_of<f32>(own);
    if (bits == 8) return cast<f32>(bit_cast<i8>(own.fields)) - zero_of(own);
    return cast<f32>(raised_fields<bf16>(own.fields, bits)) -
           (field_base<bf16>(bits) + zero_of(own));
  }

  [[nodiscard]] Var<f32> factor_of(const Sixteen& own, const Var<f32>& scale) const {
    if (table_ || is_fp8(scheme_)) return scale;
    // `bf16` does not hold the number that such a zero point gives.
    return scheme_.bits() == 8 ? Var<f32>(scale * byte_unit<F>)
                               : Var<f32>(select(zero_of(own) > 120, INFINITY, scale));
  }

  [[nodiscard]] Var<Vector<F>> weights_of(const Sixteen& own) const {
    Var<f32> scale = scale_of(own);
    if (goes_through_f32()) return cast<F>(narrowing_.prepared(floats_of<f32>(own) * scale));
    if (narrowing_.group != 0) {
      const f64 least =
          std::ldexp(1.0, narrowing_.least_exponent) / std::min(least_value(scheme_), 1.0F);
      Var<bool> is_lost = is_under(scale, least);
      // Others give a block of zeros the least scale.
      if (scheme_.mode() == QuantMode::symmetric) {
        Var<u32> any;
        for (u32 i = 0; i < own.fields.width(); ++i) any |= own.fields[i];
        is_lost &= any != 0;
      }
      scale = select(is_lost, INFINITY, narrowing_.raised(scale));
    }
    if (has_arithmetic<F>()) return numbers_of(own) * cast<F>(factor_of(own, scale));
    return cast<F>(wide_numbers_of(own) * scale);
  }

  QuantScheme scheme_;
  Slice<const u8> values_;
  Slice<const u8> scales_;
  Slice<const u8> global_;
  Slice<const u8> zero_points_;
  Var<u32> k_size_;
  /// Along a row; 0 without blocks.
  u32 block_;
  /// The greatest divisor of K and of a step.
  u32 reach_;
  Narrowing narrowing_;
  std::optional<PairTable<F>> table_;
};

} // namespace

bool suits_scheme_reader(const AnyOperand& weights, const QuantScheme& scheme) {
  const Shape block = scheme.block();
  if (k_of(weights) % run != 0 || scheme.packed_axis() != 0 || block.size() > 2) return false;
  if (!block.empty() && block.back() != 16 && block.back() % run != 0) return false;
  if (block.size() == 2 && weights.ends && weights.matrix.shape.back() % block[0] != 0)
    return false;
  // A table's entries are held as `f16`.
  if (scheme.mode() == QuantMode::lookup &&
      (scheme.bits() != 4 || least_value(scheme) < 0x1p-10F || largest_value(scheme) > 0x1p10F))
    return false;
  // Without their global factor, other weights could leave the range of f16.
  return !scheme.global_type() || (scheme.scale_type() == ScaleType::ue4m3 && scheme.bits() != 8);
}

u32 table_bytes_for(const QuantScheme& scheme) { return needs_table(scheme) ? 4 * table_words : 0; }

template <class F>
Weights<F> scheme_reader(const AnyOperand& weights, const QuantScheme& scheme,
                         const std::vector<Slice<const u8>>& parts, const Var<usize>& k_size) {
  return std::make_shared<SchemeReader<F>>(weights, scheme, parts, k_size);
}

template Weights<f16> scheme_reader(const AnyOperand&, const QuantScheme&,
                                    const std::vector<Slice<const u8>>&, const Var<usize>&);
template Weights<bf16> scheme_reader(const AnyOperand&, const QuantScheme&,
                                     const std::vector<Slice<const u8>>&, const Var<usize>&);

} // namespace cube::detail
