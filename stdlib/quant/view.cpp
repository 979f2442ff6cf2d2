#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/quantized_tensor.hpp>

#include <numeric>

namespace cube {

using namespace detail;

namespace {

/// How the lanes of one read share words and scales.
struct Runs {
  Runs(const QuantLayout& layout, u32 lanes)
      : width(lanes),
        word(static_cast<u32>(std::gcd(std::gcd(lanes, layout.per_word), layout.columns))),
        scale(static_cast<u32>(std::gcd(lanes, layout.scale_run))) {}

  u32 width;
  u32 word;
  u32 scale;
};

class QuantizedSource final : public ViewSource<Vector<f32>> {
public:
  QuantizedSource(const QuantizedTensor& tensor, Runs runs)
      : words_(declare<Slice<const u8>>(tensor.values()).as<u32>()),
        scales_(declare<Slice<const u8>>(tensor.scales())),
        at_(declare<Addressing>(layout_of(tensor))), runs_(runs) {}

  [[nodiscard]] Var<usize> shape() const override { return at_.elements / runs_.width; }
  [[nodiscard]] u32 width() const override { return runs_.width; }

  [[nodiscard]] Var<Vector<f32>> read(const Var<usize>& position, Guards guards) const override {
    const Slice<const u32> words = guards == Guards::kept ? words_ : words_.unchecked();
    const Slice<const u8> scales = guards == Guards::kept ? scales_ : scales_.unchecked();
    // A position out of bounds reads a word out of bounds, which is zero.
    const Var<usize> first = min(position, shape()) * runs_.width;
    return read_values(words, position, first) * read_scales(scales, position, first);
  }

private:
  void decode(std::vector<Var<f32>>& values, const Var<u32>& word, u32 count) const {
    for (u32 field = 0; field < count; ++field)
      values.push_back(decode_field(word, field, at_.scheme));
  }

  [[nodiscard]] Var<Vector<f32>> read_values(const Slice<const u32>& words,
                                             const Var<usize>& position,
                                             const Var<usize>& first) const {
    const u32 width = runs_.width;
    const u32 bits = at_.scheme.bits();
    std::vector<Var<f32>> values;
    if (at_.flat_words != 0 && width % at_.per_word == 0) {
      const Var<Vector<u32>> whole = words.as<u32>(width / at_.per_word)[position];
      for (u32 i = 0; i < whole.width(); ++i) decode(values, whole[i], at_.per_word);
    } else if (at_.flat_words != 0 && at_.per_word % width == 0) {
      const u32 reads = at_.per_word / width;
      decode(values, words[position / reads] >> (position % reads * (width * bits)), width);
    } else {
      for (u32 lane = 0; lane < width; lane += runs_.word) {
        const Var<usize> field = at_.field_of(first + lane);
        decode(values, words[field / at_.per_word] >> (field % at_.per_word * bits), runs_.word);
      }
    }
    return concat(values);
  }

  [[nodiscard]] Var<Vector<f32>> read_scales(const Slice<const u8>& scales,
                                             const Var<usize>& position,
                                             const Var<usize>& first) const {
    const ScaleType type = at_.scheme.scale_type();
    if (at_.flat_block != 0 && at_.flat_block % runs_.width == 0) {
      return load_scale(scales, position / (at_.flat_block / runs_.width), type);
    }
    std::vector<Var<Vector<f32>>> parts;
    for (u32 lane = 0; lane < runs_.width; lane += runs_.scale) {
      parts.push_back(splat(load_scale(scales, at_.scale_of(first + lane), type), runs_.scale));
    }
    return concat(parts);
  }

  Slice<const u32> words_;
  Slice<const u8> scales_;
  Addressing at_;
  Runs runs_;
};

} // namespace

void QuantizedView::bind(Binder& binder) const {
  binder.comptime(Runs(layout_of(tensor_), width_));
  binder.bind<Slice<const u8>>(tensor_.values());
  binder.bind<Slice<const u8>>(tensor_.scales());
  binder.bind<Addressing>(layout_of(tensor_));
}

View<const Vector<f32>> QuantizedView::declare_f32(bool as_vectors) const {
  if (!as_vectors && width_ != 1) {
    throw Error("a quantized view of width " + std::to_string(width_) +
                " needs a View<const Vector<F>> parameter");
  }
  return View<const Vector<f32>>(
      std::make_shared<QuantizedSource>(tensor_, Runs(layout_of(tensor_), width_)));
}

} // namespace cube
