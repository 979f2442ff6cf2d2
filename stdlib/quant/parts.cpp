// Reading a quantized tensor through its parts.

#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"
#include "stdlib/quant/scales.hpp"

namespace cube {

using namespace detail;

namespace {

template <class Word>
class PackedFields final : public ViewSource<u32> {
public:
  PackedFields(SharedSource<Word> words, u32 bits) : words_(std::move(words)), bits_(bits) {
    if (bits == 0 || bits > 8 || !std::has_single_bit(bits))
      throw Error("a packed field has 1, 2, 4 or 8 bits, not " + std::to_string(bits));
  }

  [[nodiscard]] Extents shape() const override { return {words_->shape()[0] * per_word()}; }

  [[nodiscard]] Fields read(const Coordinates& point, u32 width, Guards guards) const override {
    std::vector<Var<u32>> fields;
    const auto unpack = [&](const Var<u32>& word, u32 count) {
      for (u32 i = 0; i < count; ++i) fields.push_back(word >> (i * bits_) & ((1U << bits_) - 1));
    };
    if (width % per_word() == 0) {
      const u32 count = width / per_word();
      const Var<Vector<Word>> words = words_->read(point, count, guards);
      for (u32 i = 0; i < count; ++i) unpack(words[i], per_word());
      return concat(fields);
    }
    const u32 lanes = std::gcd(width, per_word());
    const u32 parts = per_word() / lanes;
    const bool may_wrap = guards == Guards::kept && width != lanes;
    const Var<usize> position =
        may_wrap ? select(contains(point, width), point[0], shape()[0].value()) : point[0];
    for (u32 i = 0; i < width / lanes; ++i) {
      const Var<usize> part = position * (width / lanes) + i;
      const Var<u32> word = words_->read({part / parts}, 1, guards)[0];
      unpack(word >> (part % parts * (lanes * bits_)), lanes);
    }
    return concat(fields);
  }

private:
  [[nodiscard]] u32 per_word() const { return u32{8 * sizeof(Word)} / bits_; }

  SharedSource<Word> words_;
  u32 bits_;
};

/// From an element's index to its field's, where words are padded or run along an outer axis.
class FieldLayout final : public Layout {
public:
  explicit FieldLayout(Addressing at) : at_(std::move(at)) {}

  [[nodiscard]] Extents shape() const override { return at_.scale_layout()->shape(); }
  [[nodiscard]] Coordinates map(const Coordinates& element) const override {
    const Var<usize> line = element[0] / at_.packed_stride;
    const Var<usize> along = line % at_.packed_extent;
    const Var<usize> word_line =
        line / at_.packed_extent * at_.words_along() + along / at_.per_word;
    const Var<usize> word = word_line * at_.packed_stride.value() + element[0] % at_.packed_stride;
    return {word * at_.per_word + along % at_.per_word};
  }
  [[nodiscard]] LaneRun run(u32 width) const override {
    return {at_.packed_stride.is(1) ? at_.packed_extent.shared_factor(std::gcd(width, at_.per_word))
                                    : 1};
  }

private:
  Addressing at_;
};

// NOLINTBEGIN(*-optional-access): `check_parts` has found those that the scheme needs
class Dequantized final : public ViewSource<f32> {
public:
  explicit Dequantized(const QuantizedParts& parts)
      : parts_(parts), codec_(parts.scheme, parts.table) {}

  [[nodiscard]] Extents shape() const override { return parts_.fields.source()->shape(); }

  [[nodiscard]] Var<Vector<f32>> read(const Coordinates& point, u32 width,
                                      Guards guards) const override {
    const auto part = [&](const auto& view) { return view.source()->read(point, width, guards); };
    const Fields fields = part(parts_.fields);
    const Var<Vector<i32>> zero =
        parts_.zero_points ? cast<i32>(part(*parts_.zero_points)) : splat(0, 1);
    const Var<Vector<f32>> scale = parts_.scale
                                       ? splat(*parts_.scale, 1)
                                       : effective_scale(part(*parts_.scales), parts_.global);
    const Var<Vector<f32>> values = scaled(codec_.decode(fields, zero), scale, codec_.least());
    return guards == Guards::kept ? select(contains(point, width), values, 0) : values;
  }

private:
  QuantizedParts parts_;
  Codec codec_;
};
// NOLINTEND(*-optional-access)

void check_parts(const QuantizedParts& parts) {
  const QuantScheme& scheme = parts.scheme;
  const auto match = [&](bool has, bool needs, const std::string& part) {
    if (has == needs) return;
    throw Error("a view of the scheme " + scheme.name() + (needs ? " needs " : " has no use for ") +
                part);
  };
  if (parts.table) match(true, scheme.mode() == QuantMode::lookup, "a table without lookup");
  if (!parts.table) scheme.check();
  match(parts.zero_points.has_value(), scheme.mode() == QuantMode::affine, "zero points");
  if (parts.scale) return;
  match(parts.scales.has_value(), true, "scales, or the whole scale");
  match(parts.global.has_value(), scheme.global_type().has_value(), "the factor of a global level");
}

} // namespace

View<const u32> packed_fields(const View<const u32>& words, u32 bits) {
  return View<const u32>(std::make_shared<PackedFields<u32>>(words.source(), bits));
}

View<const u32> packed_fields(const View<const u8>& bytes, u32 bits) {
  return View<const u32>(std::make_shared<PackedFields<u8>>(bytes.source(), bits));
}

View<const f32> quantized_view(const QuantizedParts& parts) {
  check_parts(parts);
  if (parts.table) {
    const u32 entries = 1U << parts.scheme.bits();
    cube_assert(parts.table->len() >= entries, "the table is too short for the scheme's fields");
  }
  return View<const f32>(std::make_shared<Dequantized>(parts));
}

View<const f32> QuantizedSource::declare() const {
  return View<const f32>(std::make_shared<Dequantized>(cube::declare<QuantizedParts>(tensor)));
}

void Parameter<QuantizedParts>::bind(Binder& binder, const QuantizedTensor& tensor) {
  const auto& [values, scales, global, zero_points] = tensor.buffers();
  binder.bind<Addressing>(state_of(tensor).layout);
  for (const Buffer<u8>* part : {&values, &scales, &global, &zero_points})
    binder.bind<Slice<const u8>>(*part);
  binder.bind<Slice<const f32>>(state_of(tensor).tables);
}

QuantizedParts Parameter<QuantizedParts>::declare(const QuantizedTensor& tensor) {
  const auto at = cube::declare<Addressing>(state_of(tensor).layout);
  const auto next = [&] { return cube::declare<Slice<const u8>>(tensor.values()); };
  const QuantizedData<Slice<const u8>> data{next(), next(), next(), next()};
  const auto tables = cube::declare<Slice<const f32>>(state_of(tensor).tables);

  const QuantScheme& scheme = at.scheme;
  const View<const u32> fields = scheme.store() == QuantStore::packed_u32
                                     ? packed_fields(View(data.values.as<u32>()), scheme.bits())
                                     : packed_fields(View(data.values), scheme.bits());
  QuantizedParts parts{
      .scheme = scheme,
      .fields = at.flat_words ? fields : View<const u32>(fields.through(FieldLayout(at))),
      .scales = stored_scales(data.scales, scheme.scale_type()).through(at.scale_layout()),
      .global = load_global(data.global, scheme)};
  if (scheme.mode() == QuantMode::affine)
    parts.zero_points.emplace(View(data.zero_points.as<i8>()).through(at.scale_layout()));
  if (scheme.mode() == QuantMode::lookup) parts.table.emplace(tables.unchecked());
  return parts;
}

} // namespace cube
