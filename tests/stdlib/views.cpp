#include "support/test.hpp"

using namespace test;

namespace {

enum class Mode : u8 { plain, checked, masked, unchecked };

template <class F>
void read_all(Slice<F> out, View<const Vector<F>> view, Comptime<Mode> mode) {
  const auto i = absolute_pos();
  const Slice<Vector<F>> vectors = out.template as<F>(view.width());
  cube_if (i >= vectors.len()) cube_terminate;
  switch (*mode) {
  case Mode::plain: vectors[i] = view.read(i); break;
  case Mode::checked: vectors[i] = view.read_checked(i); break;
  case Mode::masked: vectors[i] = view.read_masked(i, 99); break;
  case Mode::unchecked:
    cube_if (i < view.len()) vectors[i] = view.read_unchecked(i);
    break;
  }
}

/// Checks the elements, and two vectors past them, in each mode.
template <class F, class Argument>
void check_view(const Argument& view, u32 width, const std::vector<f32>& elements,
                std::initializer_list<Mode> modes) {
  for (const Mode mode : modes) {
    INFO("width ", width, ", mode ", static_cast<int>(mode));
    std::vector<F> wanted(elements.begin(), elements.end());
    wanted.resize(elements.size() + std::size_t{2} * width, F(mode == Mode::masked ? 99 : 0));
    const auto read = [&](std::size_t count) {
      return run<read_all<F>, F>(Grid::cover(count / width), count, view, mode);
    };
    if (mode == Mode::plain) {
      CHECK_GUARDED(read(wanted.size()), wanted);
      wanted.resize(elements.size());
    }
    CHECK_SAME(read(wanted.size()), wanted);
  }
}

constexpr auto all_modes = {Mode::plain, Mode::checked, Mode::masked, Mode::unchecked};

template <class Scale>
QuantizedTensor minus_eight_to_seven(const QuantScheme& scheme, const std::vector<Scale>& scales) {
  return {device().upload<u32>({0xFEDCBA98, 0x76543210}).as<u8>(),
          device().upload(scales).template as<u8>(),
          {16},
          scheme.with_value(QuantValue::q4f)};
}

/// A view of a user's own, built inside a kernel.
class Reversed final : public ViewSource<f32> {
public:
  explicit Reversed(const View<const f32>& inner) : inner_(inner) {}
  [[nodiscard]] Var<usize> shape() const override { return inner_.len(); }
  [[nodiscard]] u32 width() const override { return 1; }
  [[nodiscard]] Var<f32> read(const Var<usize>& position, Guards /*guards*/) const override {
    return inner_[inner_.len() - 1 - position];
  }

private:
  View<const f32> inner_;
};

} // namespace

TEST_CASE_TEMPLATE("one kernel reads a quantized tensor and a plain buffer alike", F, f16, f32) {
  const auto elements =
      tabulate<f32>(16, [](std::size_t i) { return (static_cast<f32>(i) - 8) * 3.4F; });
  const QuantizedTensor tensor = minus_eight_to_seven<f32>(QuantScheme{}, {3.4F});
  const Buffer<F> plain = device().upload(std::vector<F>(elements.begin(), elements.end()));
  for (const u32 width : {8U, 16U}) {
    check_view<F>(tensor.view(width), width, elements, all_modes);
    check_view<F>(plain.vectorized(width), width, elements, all_modes);
  }
}

TEST_CASE("a read that spans blocks takes each lane's own scale") {
  const QuantizedTensor tensor =
      minus_eight_to_seven<f32>(QuantScheme{}.per_block({4}), {1, 10, 100, 1000});
  const auto elements = tabulate<f32>(
      16, [](std::size_t i) { return (static_cast<f64>(i) - 8) * std::pow(10, i / 4); });
  for (const u32 width : {1U, 2U, 8U, 16U})
    check_view<f32>(tensor.view(width), width, elements, {Mode::plain});
}

TEST_CASE("a read may span padded rows, at any width that divides the tensor") {
  const Shape shape{6, 22};
  const auto input = random_between<f32>(132, -1, 1);
  const QuantScheme scheme =
      QuantScheme{}.with_value(QuantValue::q4f).per_block({4, 6}, ScaleType::f16);
  const auto elements =
      reference::dequantize(reference::quantize(input, shape, scheme), shape, scheme);
  const QuantizedTensor tensor = quantize(device(), device().upload(input), shape, scheme);
  for (const u32 width : {3U, 4U, 12U})
    check_view<f32>(tensor.view(width), width, elements, {Mode::masked});
}

TEST_CASE("a position far out of bounds reads zero") {
  const auto kernel = [](Slice<f32> out, View<const Vector<f32>> view) {
    out[0] = reduce_sum(abs(view.read(unit_pos() + 0x20000000)));
  };
  const QuantizedTensor tensor =
      minus_eight_to_seven<f32>(QuantScheme{}.per_block({3}), std::vector<f32>(6, 1));
  CHECK_GUARDED((run<kernel, f32>(one_cube(), 1, tensor.view(8))), {0});
}

TEST_CASE("views of scalars are read, written and built inside kernels") {
  const auto kernel = [](View<f32> out, View<const f32> in) {
    const View<const f32> reversed(std::make_shared<Reversed>(in));
    out.write(unit_pos(), reversed[unit_pos()]);
  };
  const QuantizedTensor tensor = minus_eight_to_seven<f32>(QuantScheme{}, {2});
  CHECK_SAME((run<kernel, f32>(one_cube(3), 3, tensor.view())), {14, 12, 10});
  CHECK_REFUSED("needs a View<const Vector<F>> parameter",
                run<kernel, f32>(one_cube(3), 3, tensor.view(2)));
}
