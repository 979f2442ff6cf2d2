// Quantized views.

#include "support/views.hpp"

using namespace test;

namespace {

std::vector<u32> minus_eight_to_seven() { return {0xFEDCBA98, 0x76543210}; }

QuantScheme q4() { return QuantScheme{}.with_value(QuantValue::q4f); }

template <class T>
Buffer<u8> bytes_of(const std::vector<T>& values) {
  return device().upload(values).template as<u8>();
}

template <class Scale>
QuantizedTensor sixteen(const QuantScheme& scheme, const std::vector<Scale>& scales,
                        const std::vector<f32>& global = {}) {
  return {device(),
          {bytes_of(minus_eight_to_seven()), bytes_of(scales), bytes_of(global)},
          {16},
          scheme};
}

/// Element `i` is `(i - 8) * scale(i)`.
template <class Scale>
std::vector<f32> ramp(Scale scale) {
  return tabulate<f32>(
      16, [&](std::size_t i) { return (static_cast<f32>(i) - 8) * static_cast<f32>(scale(i)); });
}

template <class F, class Source>
void check_everywhere(const std::vector<f32>& elements, const ViewArgument<Source>& view) {
  for (const u32 width : {8U, 16U})
    check_view<F>(width, elements, all_modes, view.vectorized(width));
}

/// A user's layout that maps everything to 0.
class AllZero final : public Layout {
public:
  explicit AllZero(const Var<usize>& size) : size_(size) {}
  [[nodiscard]] Extents shape() const override { return {size_}; }
  [[nodiscard]] Coordinates map(const Coordinates& /*point*/) const override { return {0}; }

private:
  Var<usize> size_;
};

template <class F>
void read_parts(const Slice<F>& out, const QuantizedParts& parts, u32 width, Mode mode) {
  read_all<F>(out, quantized_view(parts).template converted<F>().vectorized(width),
              Comptime<Mode>(mode));
}

template <class F>
void own_layout(Slice<F> out, Slice<const u32> words, Slice<const f32> scales, Comptime<u32> width,
                Comptime<Mode> mode) {
  const auto fields = packed_fields(View(words), 4);
  read_parts(
      out,
      {.scheme = q4(), .fields = fields, .scales = View(scales).through(AllZero(fields.len()))},
      width, mode);
}

template <class F>
void with_factor(Slice<F> out, QuantizedParts parts, Var<f32> factor, Comptime<bool> is_whole,
                 Comptime<u32> width, Comptime<Mode> mode) {
  (is_whole ? parts.scale : parts.global) = factor;
  read_parts(out, parts, width, mode);
}

void with_table(Slice<f32> out, Slice<const u32> words, Slice<const f32> table,
                Comptime<QuantScheme> scheme) {
  QuantizedParts parts{.scheme = scheme, .fields = packed_fields(View(words), 4), .scale = 0.5F};
  if (scheme->table().empty()) parts.table.emplace(table);
  read_parts(out, parts, 8, Mode::checked);
}

} // namespace

TEST_CASE_TEMPLATE("one kernel reads a quantized tensor and a plain buffer alike", F, f16, f32) {
  const auto elements = ramp([](std::size_t) { return 3.4F; });
  check_everywhere<F>(elements, sixteen<f32>(q4(), {3.4F}).view());
  const Buffer<F> plain = device().upload(std::vector<F>(elements.begin(), elements.end()));
  for (const u32 width : {8U, 16U}) {
    check_view<F>(width, elements, all_modes, plain.vectorized(width));
    check_view<F, own_layout<F>>(width, elements, all_modes,
                                 device().upload(minus_eight_to_seven()), device().upload({3.4F}),
                                 width);
  }
}

TEST_CASE_TEMPLATE("e2m1 values are read through a view", F, f16, f32) {
  const QuantizedTensor tensor(device(),
                               {bytes_of<u32>({0x76543210, 0xFEDCBA98}), bytes_of<f32>({3.4F})},
                               {16}, QuantScheme{}.with_value(QuantValue::e2m1));
  check_everywhere<F>(tabulate<f32>(16,
                                    [](std::size_t i) {
                                      return static_cast<f32>(e2m1::from_bits(static_cast<u8>(i))) *
                                             3.4F;
                                    }),
                      tensor.view());
}

TEST_CASE_TEMPLATE("either of two scales may lie outside the output's range", F, f16, f32) {
  const QuantScheme scheme = q4().per_block({8}).per_tensor();
  const auto elements = ramp([](std::size_t i) { return i < 8 ? 0.25 : 0.5; });
  check_everywhere<F>(elements, sixteen<f32>(scheme, {0x1p18F, 0x1p19F}, {0x1p-20F}).view());
  const QuantizedTensor unknown = sixteen<f32>(scheme, {0x1p18F, 0x1p19F}, {test::nan});
  for (const u32 width : {8U, 16U})
    check_view<F, with_factor<F>>(width, elements, all_modes, unknown, 0x1p-20F, false, width);
  check_everywhere<F>(
      ramp([](std::size_t i) { return (i < 8 ? 1.5 : 0.1171875) / 8; }),
      sixteen<e4m3>(scheme.per_block({8}, ScaleType::ue4m3), {e4m3(1.5), e4m3(0.1171875)}, {0.125F})
          .view());
}

TEST_CASE_TEMPLATE("with the whole scale in a variable, no stored scale is read", F, f16, f32) {
  const std::vector<f32> one(1, test::nan);
  const std::vector<f32> two(2, test::nan);
  for (const QuantizedTensor& tensor : {sixteen(q4(), one), sixteen(q4().per_block({8}), two),
                                        sixteen(q4().per_block({8}).per_tensor(), two, one)}) {
    for (const u32 width : {8U, 16U})
      check_view<F, with_factor<F>>(width, ramp([](std::size_t) { return 0.125; }), all_modes,
                                    tensor, 0.125F, true, width);
  }
}

TEST_CASE_TEMPLATE("a lookup reads a table that is not affine in its index", F, f16, f32) {
  const auto table =
      tabulate<f32>(16, [](std::size_t i) { return static_cast<f32>(i * i * 7 % 23) - 9; });
  const auto elements = tabulate<f32>(16, [&](std::size_t i) { return table[i ^ 8U] / 2; });
  const QuantScheme lookup = q4().with_mode(QuantMode::lookup);
  check_everywhere<F>(elements, sixteen<f32>(lookup.with_table(table), {0.5F}).view());
  const auto read = [&](const QuantScheme& scheme, std::size_t entries) {
    return run<with_table, f32>(one_cube(2), 16, device().upload(minus_eight_to_seven()),
                                device().upload(table).slice(0, entries), scheme);
  };
  CHECK_SAME(read(lookup, 16), elements);
  CHECK_SAME(read(lookup.with_table(table), 0), elements);
  CHECK_REFUSED("the table is too short", read(lookup, 15));
  CHECK_REFUSED("has no use for a table without lookup", read(q4(), 16));
}

TEST_CASE("a view that lacks a level is refused") {
  const auto kernel = [](Slice<f32> out, QuantizedParts parts, Comptime<bool> drops_global) {
    drops_global ? parts.global.reset() : parts.scales.reset();
    out[0] = quantized_view(parts)[0];
  };
  const QuantizedTensor tensor = sixteen<f32>(q4().per_block({8}).per_tensor(), {1, 1}, {1});
  CHECK_REFUSED("needs the factor of a global level",
                run<kernel, f32>(one_cube(), 1, tensor, true));
  CHECK_REFUSED("needs scales, or the whole scale", run<kernel, f32>(one_cube(), 1, tensor, false));
  CHECK_REFUSED("needs a View<const Vector<F>> parameter",
                run<[](Slice<f32> out, View<const f32> in) { out[0] = in[0]; }, f32>(
                    one_cube(), 1, tensor.view(2)));
}

TEST_CASE("a read that spans blocks takes each lane's own scale") {
  const QuantizedTensor tensor = sixteen<f32>(q4().per_block({4}), {1, 10, 100, 1000});
  for (const u32 width : {1U, 2U, 8U, 16U})
    check_view<f32>(width, ramp([](std::size_t i) { return std::pow(10, i / 4); }), {Mode::plain},
                    tensor.view(width));
}

TEST_CASE("transposed, sliced and reshaped quantized views stay right") {
  const QuantizedTensor rows(device(),
                             {bytes_of<i8>({1, 2, 3, 4, 5, 6, 7, 8}), bytes_of<f32>({1, 10})},
                             {2, 4}, QuantScheme{}.per_block({4}));
  for (const u32 width : {1U, 2U, 8U})
    check_view<f32>(width, {1, 50, 2, 60, 3, 70, 4, 80}, {Mode::plain},
                    rows.view(width).permuted({1, 0}));
  check_view<f32>(2, {2, 3, 60, 70}, all_modes, rows.view(2).sliced({0, 1}, {2, 2}));
  check_view<f32>(4, {1, 3, 50, 70, 2, 4, 60, 80}, {Mode::plain},
                  rows.view(4).reshaped({4, 2}).permuted({1, 0}));
}

TEST_CASE("a read may span padded rows, at any width that divides the tensor") {
  const Shape shape{6, 22};
  const auto input = random_between<f32>(132, -1, 1);
  for (const u32 axis : {0U, 1U}) {
    const QuantScheme scheme =
        q4().per_block({4, 6}, ScaleType::f16).with_store(QuantStore::packed_u32, axis);
    const auto elements =
        reference::dequantize(reference::quantize(input, shape, scheme), shape, scheme);
    const QuantizedTensor tensor = quantize(device(), device().upload(input), shape, scheme);
    for (const u32 width : {3U, 4U, 12U})
      check_view<f32>(width, elements, {Mode::masked}, tensor.view(width));
  }
}

TEST_CASE("a position far out of bounds reads zero") {
  const auto kernel = [](Slice<f32> out, View<const Vector<f32>> view) {
    out[0] = reduce_sum(abs(view.read(unit_pos() + 0x20000000)));
  };
  const QuantizedTensor tensor = sixteen<f32>(q4().per_block({3}), std::vector<f32>(6, 1));
  CHECK_GUARDED((run<kernel, f32>(one_cube(), 1, tensor.view(8))), {0});
}

TEST_CASE("GGUF blocks are read as the reference reads them") {
  for (const auto& entry : gguf_types()) {
    INFO(entry.first);
    const GgufType type = entry.second;
    const BlockFormat format = gguf_format(type);
    const std::size_t blocks = 3072 / format.values;
    auto bytes = random_bits<u8>(blocks * format.bytes, 3);
    bytes[0] = 0;
    const auto elements = reference::dequantize(bytes, type);
    // The blocks start at an odd address.
    bytes.insert(bytes.begin(), 0);
    const Buffer<u8> odd = device().upload(bytes).slice(1, bytes.size());
    check_view<f32>(3, elements, {Mode::plain}, gguf_view(odd, {3, 1024}, type).vectorized(3));
    const auto view = gguf_view(device().upload(odd.read()), {3, 1024}, type);
    check_view<f32>(32, elements, {Mode::masked}, view.vectorized(32));
    const Buffer<f32> out = device().empty<f32>(3072);
    dequantize(device(), view, out);
    CHECK_SAME(out.read(), elements);
    CHECK_REFUSED("bytes of blocks, but the buffer has", gguf_view(odd, {4, 1024}, type));
    CHECK_REFUSED("has no rows of whole blocks", gguf_view(odd, {1024, 3}, type));
  }
}
