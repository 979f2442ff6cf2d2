#include "stdlib/tile/weights.hpp"
#include "stdlib/quant/scales.hpp"
#include "stdlib/tile/narrowing.hpp"

#include <cmath>

namespace cube {

using namespace detail;

namespace {

constexpr u32 run = 32;

/// The least magnitude but zero that a scheme of 4 bits gives a scale to multiply.
f32 least_value(const QuantScheme& scheme) {
  f32 least = scheme.mode() == QuantMode::lookup ? INFINITY : scheme.is_integer() ? 1 : 0.5F;
  for (const f32 entry : scheme.table())
    least = entry == 0 ? least : std::min(least, std::abs(entry));
  return least;
}

constexpr u32 table_words = 256 * 32;

/// The integers of `q4f` cost less to compute than to look up.
bool needs_table(const QuantScheme& scheme) {
  return !scheme.is_integer() || scheme.mode() == QuantMode::lookup;
}

/// The 16 numbers of two words of nibbles: `(nibble ^ flipped) - 8 - zero`. Each is put into the
/// last digits of a float whose unit is 1.
template <class F>
Var<Vector<F>> integers_in(const Var<u32>& first, const Var<u32>& second, u32 flipped,
                           const Var<f32>& zero = 0) {
  constexpr f32 base = std::is_same_v<F, f16> ? 1024 : 128;
  const u32 bits = (F(base).bits() | flipped) * 0x10001U;
  std::vector<Var<u32>> pairs;
  pairs.reserve(8);
  for (u32 byte = 0; byte < 8; ++byte) {
    const Var<u32>& word = byte < 4 ? first : second;
    const Var<u32> both = byte_permute(word, word >> 4, 0x4400 + byte % 4 * 0x1111);
    // ptxas takes two instructions for two constants.
    pairs.push_back(
        features().inline_ptx
            ? inline_ptx<u32>("lop3.b32 %0, %1, 0x000F000F, %2, 0x6A;", both, Var<u32>(bits))
            : Var<u32>((both & 0x000F000F) ^ bits));
  }
  return bit_cast<F>(concat(pairs)) - cast<F>(base + 8 + zero);
}

template <class F>
class ViewReader final : public WeightReader<F> {
public:
  ViewReader(const View<const Vector<f32>, Coordinates>& view, bool has_whole_steps,
             const Narrowing& narrowing)
      : view_(view), has_whole_steps_(has_whole_steps), narrowing_(narrowing) {}

  [[nodiscard]] Words fetch(const Var<usize>& row, const Var<u32>& step) const override {
    const u32 parts = run / view_.width();
    std::vector<Var<Vector<f32>>> values;
    for (u32 part = 0; part < parts; ++part) {
      const Coordinates at{row, (4 * Var<usize>(step) + quarter()) * parts + part};
      values.push_back(has_whole_steps_ ? view_.read_unchecked(at) : view_.read_checked(at));
    }
    const Var<Vector<u32>> packed = bit_cast<u32>(cast<F>(narrowing_.prepared(concat(values))));
    Words words;
    for (u32 i = 0; i < packed.width(); ++i) words.push_back(packed[i]);
    return words;
  }

  [[nodiscard]] Var<Vector<F>> decode(const Words& fetched, const Var<u32>& /*step*/,
                                      u32 half) const override {
    return lanes_of(bit_cast<F>(concat(fetched)), 16 * half, 16);
  }

  [[nodiscard]] Var<f32> scaled(const Var<f32>& sum) const override {
    return narrowing_.restored(sum);
  }

private:
  View<const Vector<f32>, Coordinates> view_;
  bool has_whole_steps_;
  Narrowing narrowing_;
};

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
    cube_for (i, range(unit_pos(), 256 * 8, cube_dim()))
      words_.template as<u32>(4)[i] = plane_shuffle(own, i / 8 % 16) | plane_shuffle(own, i / 128)
                                                                           << 16;
    sync_cube();
  }

  /// The 16 numbers of two words.
  [[nodiscard]] Var<Vector<F>> look_up(const Var<u32>& first, const Var<u32>& second) const {
    std::vector<Var<u32>> pairs;
    pairs.reserve(8);
    for (u32 byte = 0; byte < 8; ++byte) {
      const Var<u32>& word = byte < 4 ? first : second;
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

std::array<f32, 16> numbers_of(const QuantScheme& scheme) {
  std::array<f32, 16> numbers{};
  for (u8 nibble = 0; nibble < 16; ++nibble) {
    const f32 own = scheme.is_integer() ? static_cast<f32>((nibble ^ 8) - 8)
                                        : static_cast<f32>(e2m1::from_bits(nibble));
    numbers.at(nibble) = scheme.mode() == QuantMode::lookup ? scheme.table()[nibble] : own;
  }
  return numbers;
}

/// Any scheme of 4 bits with a scale for each 16 or more of a row.
template <class F>
class NibbleReader final : public WeightReader<F> {
public:
  NibbleReader(const QuantScheme& scheme, const std::vector<Slice<const u8>>& parts,
               const Var<usize>& k_size)
      : scheme_(scheme), values_(parts[0].unchecked()), scales_(parts[1].unchecked()),
        zero_points_(parts[3].unchecked()), global_(load_global(parts[2], scheme)),
        runs_(k_size / run), block_(static_cast<u32>(scheme.block()[0])) {
    // Each weight is then a multiple of the least subnormal, or a normal number.
    const ScaleType type = scheme.scale_type();
    const bool is_narrow = type == ScaleType::f16 || type == ScaleType::ue4m3;
    const bool is_table = scheme.mode() == QuantMode::lookup;
    if (std::is_same_v<F, bf16>) {
      if (!is_narrow && (type != ScaleType::ue8m0 || is_table)) narrowing_ = {0, -126, block_};
    } else if (!is_narrow || is_table || (type == ScaleType::f16 && !scheme.is_integer())) {
      // The scales under a global factor fill the range of `ue4m3`.
      const i32 exponent = type == ScaleType::ue4m3 ? 4 : 8;
      narrowing_ = {exponent, -14 - exponent, block_};
    }
  }

  void prepare() override {
    if (needs_table(scheme_)) table_.emplace().fill(numbers_of(scheme_));
  }

  [[nodiscard]] Words fetch(const Var<usize>& row, const Var<u32>& step) const override {
    return joined(values_.template as<u32>(4)[number(row, step)], fetch_scales(row, step));
  }

  [[nodiscard]] Words fetch_scales(const Var<usize>& row, const Var<u32>& step) const override {
    Words words;
    const Var<usize> index = number(row, step) / std::max(block_ / run, 1U);
    const u32 bytes = bytes_of(scheme_.scale_type()) * scales_in_run();
    if (bytes == 1) words.emplace_back(scales_[index]);
    if (bytes == 2) words.emplace_back(scales_.template as<u16>()[index]);
    for (u32 i = 0; i < bytes / 4; ++i)
      words.push_back(scales_.template as<u32>()[index * (bytes / 4) + i]);
    if (is_affine() && scales_in_run() == 1) words.emplace_back(zero_points_[index]);
    if (is_affine() && scales_in_run() == 2)
      words.emplace_back(zero_points_.template as<u16>()[index]);
    return words;
  }

  [[nodiscard]] Var<Vector<F>> decode(const Words& fetched, const Var<u32>& /*step*/,
                                      u32 half) const override {
    Var<f32> scale = scale_in(concat(Words(fetched.begin() + 4, fetched.end())),
                              half % scales_in_run(), scheme_.scale_type());
    const Var<u32>& first = fetched[std::size_t{2} * half];
    const Var<u32>& second = fetched[2 * half + 1];
    if (narrowing_.group != 0) {
      const f64 least =
          std::ldexp(1.0, narrowing_.least_exponent) / std::min(least_value(scheme_), 1.0F);
      Var<bool> is_lost = is_under(scale, least);
      // Others give a block of zeros the least scale.
      if (scheme_.mode() == QuantMode::symmetric) is_lost &= (first | second) != 0;
      scale = select(is_lost, INFINITY, scale * std::ldexp(1.0F, narrowing_.exponent));
    }
    Var<f32> zero;
    if (is_affine()) {
      zero = cast<f32>(bit_cast<i32>(fetched.back() << (24 - half % scales_in_run() * 8)) >> 24);
      // `bf16` does not hold the number that such a zero point gives.
      scale = select(zero > 120, INFINITY, scale);
    }
    return (table_ ? table_->look_up(first, second) : integers_in<F>(first, second, 8, zero)) *
           cast<F>(scale);
  }

  [[nodiscard]] Var<f32> scaled(const Var<f32>& sum) const override {
    const Var<f32> restored = narrowing_.restored(sum);
    if (!global_) return restored;
    // Tiny activations may have made subnormals of products that the global factor brings back.
    const Var<bool> is_lost = (abs(restored) < 0x1p-100F) & (abs(*global_) > 1);
    return select(is_lost, INFINITY, mul_exact(restored, *global_));
  }

private:
  [[nodiscard]] Var<usize> number(const Var<usize>& row, const Var<u32>& step) const {
    return cast<u32>(row * runs_) + quarter() + 4 * step;
  }
  [[nodiscard]] bool is_affine() const { return scheme_.mode() == QuantMode::affine; }
  [[nodiscard]] u32 scales_in_run() const { return std::max(run / block_, 1U); }

  QuantScheme scheme_;
  Slice<const u8> values_;
  Slice<const u8> scales_;
  Slice<const u8> zero_points_;
  std::optional<Var<f32>> global_;
  Var<usize> runs_;
  u32 block_;
  Narrowing narrowing_;
  std::optional<PairTable<F>> table_;
};

/// GGUF's Q4_K; see quant/gguf.cpp. A unit's 16 bytes hold 16 weights of each of two groups.
template <class F>
class Q4kReader final : public WeightReader<F> {
public:
  Q4kReader(const Slice<const u8>& bytes, const Var<usize>& k_size)
      : quads_(bytes.unchecked().as<u32>(4)), blocks_(k_size / 256) {}

  [[nodiscard]] Words fetch(const Var<usize>& row, const Var<u32>& step) const override {
    return joined(quads_[start(row, step) + 1 + step % 2 * 4 + quarter()], fetch_scales(row, step));
  }

  [[nodiscard]] Words fetch_scales(const Var<usize>& row, const Var<u32>& step) const override {
    return joined(quads_[start(row, step)], {});
  }

  [[nodiscard]] Var<Vector<F>>
  partners(u32 half, const std::function<Var<Vector<F>>(const Var<u32>&)>& eight) const override {
    const Var<u32> first = quarter() / 2 * 8 + quarter() % 2 * 2 + half;
    const std::array groups{bit_cast<u32>(eight(first)), bit_cast<u32>(eight(first + 4))};
    std::vector<Var<u32>> pairs;
    pairs.reserve(8);
    for (u32 i = 0; i < 8; ++i)
      pairs.push_back(
          byte_permute(groups[0][i / 2], groups[1][i / 2], i % 2 == 0 ? 0x5410 : 0x7632));
    return bit_cast<F>(concat(pairs));
  }

  [[nodiscard]] Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                      u32 half) const override {
    const Var<Vector<f32>> factors = bit_cast<f16>(fetched[4]);
    const auto six_bits = [&](u32 which) {
      const Var<u32>& bytes = fetched[5 + which];
      const Var<u32> four =
          select(step % 2 == 0, bytes & 0x3F3F3F3F,
                 (fetched[7] >> (4 * which) & 0x0F0F0F0F) | (bytes >> 2 & 0x30303030));
      const Var<u32> two = four >> (quarter() / 2 * 16);
      return cast<f32>(cast<i32>(concat(std::vector<Var<u32>>{two & 255, two >> 8 & 255})));
    };
    const Var<Vector<f32>> scales = factors[0] * six_bits(0);
    const Var<Vector<f32>> minimums = factors[1] * six_bits(1);
    const auto repeated = [](const Var<Vector<f32>>& pair) {
      return concat(std::vector(8, cast<F>(pair)));
    };
    // The numbers are centred, so that rounding the scale and the minimum costs less.
    return fma(integers_in<F>(fetched[std::size_t{2} * half], fetched[2 * half + 1], 0),
               repeated(scales), repeated(scales * 8 - minimums));
  }

private:
  [[nodiscard]] Var<usize> start(const Var<usize>& row, const Var<u32>& step) const {
    return (row * blocks_ + step / 2) * 9;
  }

  Slice<const Vector<u32>> quads_;
  Var<usize> blocks_;
};

u32 view_width(const AnyOperand& weights) {
  return static_cast<u32>(std::gcd<std::size_t>(k_of(weights), run));
}

std::array<Buffer<u8>, 4> buffers_of(const QuantizedTensor& tensor) {
  return {tensor.values(), tensor.scales(), tensor.buffers().global, tensor.buffers().zero_points};
}

} // namespace

Reading detail::reading_for(const AnyOperand& weights) {
  if (weights.blocks && weights.blocks->format.decode == gguf_format(GgufType::q4_k).decode &&
      k_of(weights) % 256 == 0)
    return Reading::q4_k;
  if (weights.blocks && k_of(weights) % std::lcm(run, weights.blocks->format.values) == 0)
    return Reading::blocks;
  if (!weights.tensor || k_of(weights) % weight_step != 0) return Reading::view;
  const QuantScheme& scheme = weights.tensor->scheme();
  const Shape block = scheme.block();
  const bool is_plain = scheme.bits() == 4 && scheme.packed_axis() == 0 && block.size() == 1 &&
                        block[0] >= 16 && std::has_single_bit(block[0]) &&
                        k_of(weights) % block[0] == 0;
  // A table's entries are held as `f16`.
  if (!is_plain || least_value(scheme) < 0x1p-10F || largest_value(scheme) > 0x1p10F)
    return Reading::view;
  // Without their global factor, other scales could leave the range of f16.
  return !scheme.global_type() || scheme.scale_type() == ScaleType::ue4m3 ? Reading::nibbles
                                                                          : Reading::view;
}

// NOLINTBEGIN(*-optional-access): `reading_for` has found what its reader needs
std::optional<NibbleRows> detail::nibble_rows(const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  const auto rows = [&](const Buffer<u8>& bytes, std::size_t each) {
    return TensorBuffer<u8>(bytes, {weights.matrix.shape.back(), each}, {each, 1});
  };
  if (reading == Reading::view || reading == Reading::blocks) return std::nullopt;
  if (reading == Reading::q4_k)
    return NibbleRows{rows(weights.blocks->bytes, k_of(weights) / 256 * 144), 16, 0};
  return NibbleRows{rows(weights.tensor->values(), k_of(weights) / 2), 0,
                    needs_table(weights.tensor->scheme()) ? 4 * table_words : 0};
}

const char* detail::obstacle_to_reading(const AnyOperand& weights) {
  if (k_of(weights) == 0 || k_of(weights) > INT32_MAX / 2) return "its K is from 1 to 2^30";
  const std::size_t matrices = weights.ends ? weights.ends->size() : 1;
  if (weights.matrix.shape.back() > (std::size_t{run} << 31U) / k_of(weights) / matrices)
    return "it takes at most 2^36 weights";
  return nullptr;
}

Var<u32> detail::place_in_step(const Var<u32>& held, Reading reading) {
  const Var<u32> unit = held % 8 / 2;
  const Var<u32> lane = held / 8 * 2 + held % 2;
  if (reading != Reading::q4_k) return run * unit + lane;
  return unit / 2 * 64 + unit % 2 * 16 + lane / 2 + lane % 2 * 32;
}

template <class F>
void Parameter<Weights<F>>::bind(Binder& binder, const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  binder.comptime(std::tuple(reading, k_of(weights) % weight_step == 0));
  if (reading == Reading::view) {
    binder.comptime(Narrowing::of(weights, dtype_of<F>));
    return weights.view->bind(binder, view_width(weights));
  }
  if (weights.blocks) {
    const auto& [values, bytes, lanes, decode, codes] = weights.blocks->format;
    binder.comptime(std::tuple(values, bytes, lanes, decode, has_whole_pairs(*weights.blocks)));
    binder.bind<Slice<const u8>>(weights.blocks->bytes);
  } else {
    binder.comptime(weights.tensor->scheme());
    binder.bind<std::vector<Slice<const u8>>>(buffers_of(*weights.tensor));
  }
  binder.bind<Var<usize>>(k_of(weights));
}

template <class F>
Weights<F> Parameter<Weights<F>>::declare(const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  if (reading == Reading::view)
    return std::make_shared<ViewReader<F>>(weights.view->declare(view_width(weights)),
                                           k_of(weights) % weight_step == 0,
                                           Narrowing::of(weights, dtype_of<F>));
  if (weights.blocks) {
    const auto bytes = cube::declare<Slice<const u8>>(weights.blocks->bytes);
    const auto k_size = cube::declare<Var<usize>>(0);
    if (reading == Reading::q4_k) return std::make_shared<Q4kReader<F>>(bytes, k_size);
    return block_reader<F>(weights, *weights.blocks, bytes, k_size);
  }
  const auto parts = cube::declare<std::vector<Slice<const u8>>>(buffers_of(*weights.tensor));
  return std::make_shared<NibbleReader<F>>(weights.tensor->scheme(), parts,
                                           cube::declare<Var<usize>>(0));
}
// NOLINTEND(*-optional-access)

template struct Parameter<Weights<f16>>;
template struct Parameter<Weights<bf16>>;

} // namespace cube
