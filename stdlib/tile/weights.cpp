#include "stdlib/tile/weights.hpp"
#include "stdlib/shapes.hpp"
#include "stdlib/tile/narrowing.hpp"

namespace cube {

using namespace detail;

namespace {

constexpr u32 run = 32;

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

u32 view_width(const AnyOperand& weights) {
  return static_cast<u32>(std::gcd<std::size_t>(k_of(weights), run));
}

std::array<Buffer<u8>, 4> buffers_of(const QuantizedTensor& tensor) {
  return {tensor.values(), tensor.scales(), tensor.buffers().global, tensor.buffers().zero_points};
}

} // namespace

Var<Vector<u8>> StagedPiece::read(u32 offset, const Var<u32>& index, u32 count) const {
  const u32 word = std::gcd(std::gcd(alignment, offset), count);
  if (word >= 4 || count % 4 != 0) {
    const Var<u32> first = start / word + index * (count / word) + offset / word;
    std::vector<Var<Vector<u8>>> parts;
    for (u32 i = 0; i < count / word; ++i) {
      if (word == 1) parts.push_back(stage.as<u8>(1)[first + i]);
      if (word == 2) parts.push_back(bit_cast<u8>(Var<Vector<u16>>(stage.as<u16>(1)[first + i])));
      if (word >= 4)
        parts.push_back(bit_cast<u8>(Var<Vector<u32>>(stage.as<u32>(word / 4)[first + i])));
    }
    return concat(parts);
  }
  // The run is cut from the words around it.
  const Var<u32> shifted = start + offset % 4;
  const Var<u32> skipped = alignment >= 4 ? Var<u32>(offset % 4) : Var<u32>(shifted % 4);
  const Var<u32> first = (alignment >= 4 ? start : shifted) / 4 + index * (count / 4) + offset / 4;
  const Slice<const u32> all = stage.as<u32>();
  Words words;
  for (u32 i = 0; i < count / 4; ++i)
    words.push_back(byte_permute(all[first + i], all[first + i + 1], 0x3210 + skipped * 0x1111));
  return bit_cast<u8>(concat(words));
}

Reading detail::reading_for(const AnyOperand& weights) {
  if (weights.blocks && k_of(weights) % std::lcm(run, weights.blocks->format.values) == 0)
    return Reading::blocks;
  return weights.tensor && suits_scheme_reader(weights, weights.tensor->scheme()) ? Reading::scheme
                                                                                  : Reading::view;
}

// NOLINTBEGIN(*-optional-access): `reading_for` has found what its reader needs
std::optional<StagedRows> detail::staged_rows(const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  if (reading == Reading::view) return std::nullopt;
  const bool has_blocks = reading == Reading::blocks;
  const u32 values = has_blocks ? weights.blocks->format.values : 8;
  const u32 bytes = has_blocks ? weights.blocks->format.bytes : weights.tensor->scheme().bits();
  // A span has up to 112 bytes, unless it would then be less than half a block.
  u32 span = 128;
  while (span > run && 2 * values <= span && span / values * bytes > 112) span /= 2;
  const u32 piece = std::max(span, values);
  if (!std::has_single_bit(values) || piece > 4 * span) return std::nullopt;
  const std::size_t length = k_of(weights) / values * bytes;
  StagedForm form{span, piece, piece / values * bytes, 0,
                  has_blocks ? 0 : table_bytes_for(weights.tensor->scheme())};
  form.alignment =
      static_cast<u32>(std::gcd<std::size_t>(std::gcd(form.step_bytes(), 32U), length));
  return StagedRows{has_blocks ? weights.blocks->bytes : weights.tensor->values(), length, length,
                    form};
}

const char* detail::obstacle_to_reading(const AnyOperand& weights) {
  if (k_of(weights) == 0 || k_of(weights) > INT32_MAX / 2) return "its K is from 1 to 2^30";
  const std::size_t matrices = weights.ends ? weights.ends->size() : 1;
  if (weights.matrix.shape.back() > (std::size_t{run} << 31U) / k_of(weights) / matrices)
    return "it takes at most 2^36 weights";
  return nullptr;
}

Var<u32> detail::place_in_step(const Var<u32>& held) {
  return held % 8 / 2 * run + held / 8 * 2 + held % 2;
}

template <class F>
void Parameter<Weights<F>>::bind(Binder& binder, const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  binder.comptime(std::tuple(reading, std::gcd<std::size_t>(k_of(weights), weight_step)));
  if (reading == Reading::view) {
    binder.comptime(Narrowing::of(weights, dtype_of<F>));
    return weights.view->bind(binder, view_width(weights));
  }
  if (weights.blocks) {
    const auto& [values, bytes, lanes, decode, codes] = weights.blocks->format;
    binder.comptime(
        std::tuple(values, bytes, lanes, decode, codes, has_whole_pairs(*weights.blocks)));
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
    return block_reader<F>(weights, *weights.blocks, bytes, k_size);
  }
  const auto parts = cube::declare<std::vector<Slice<const u8>>>(buffers_of(*weights.tensor));
  return scheme_reader<F>(weights, weights.tensor->scheme(), parts, cube::declare<Var<usize>>(0));
}
// NOLINTEND(*-optional-access)

template struct Parameter<Weights<f16>>;
template struct Parameter<Weights<bf16>>;

} // namespace cube
