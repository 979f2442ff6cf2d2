#include "support/convolution_case.hpp"

using namespace test;

TEST_CASE("convolve takes strides, padding, dilation and groups") {
  ConvolutionCase<bf16>({2, 6, 7, 16}, {24, 3, 3, 16}, {.padding = {1}}).check();
  ConvolutionCase<f32>({2, 9, 8, 6}, {10, 3, 2, 3},
                       {.stride = {2, 1},
                        .padding = {2, 0},
                        .end_padding = Shape{1},
                        .dilation = {1, 3},
                        .groups = 2},
                       true)
      .check();
  ConvolutionCase<i8>({1, 5, 5, 32}, {16, 1, 1, 16}, {.groups = 2}).check();
  ConvolutionCase<f16>({1, 5, 4, 6}, {12, 3, 3, 1}, {.padding = {1}, .groups = 6}).check();
  ConvolutionCase<f32>({0, 5, 4, 6}, {12, 3, 3, 6}, {}).check();
}

TEST_CASE("convolve takes patches of whole steps of channels, which TMA can bring") {
  ConvolutionCase<bf16>({3, 5, 6, 64}, {8, 3, 2, 64}, {.padding = {1}}).check();
  ConvolutionCase<f16>({2, 9, 8, 128}, {16, 2, 2, 64},
                       {.stride = {2, 3},
                        .padding = {0, 2},
                        .end_padding = Shape{3, 0},
                        .dilation = {3, 1},
                        .groups = 2})
      .check();
  if (!on_check())
    ConvolutionCase<bf16>({9, 14, 13, 128}, {40, 3, 3, 128}, {.stride = {2}, .padding = {1}})
        .check();
}

TEST_CASE("a convolution along one axis has an epilogue that sees channels") {
  const ConvolutionCase<f16> test({2, 1, 11, 8}, {10, 1, 4, 4},
                                  {.padding = {0, 3}, .end_padding = Shape{0}, .groups = 2});
  std::vector<f32> wanted = test.wanted();
  for (std::size_t i = 0; i < wanted.size(); ++i)
    wanted[i] = std::max(wanted[i], 0.0F) + static_cast<f32>(i);
  const Buffer<f32> out = device().upload(iota<f32>(wanted.size()));
  convolve(
      device(), TensorBuffer(test.input.buffer(), {2, 11, 8}),
      TensorBuffer(test.weights.buffer(), {10, 4, 4}), out,
      {.padding = {3}, .end_padding = Shape{0}, .groups = 2},
      [](Var<f32> sum, MatmulPosition at, Slice<const f32> old) {
        return max(sum, 0) + old[at.row * 10 + at.column];
      },
      out);
  CHECK_SAME(out.read(), wanted);
}

TEST_CASE("a convolution that makes no sense is refused") {
  const ConvolutionCase<f32> test({1, 4, 4, 4}, {2, 3, 3, 4}, {});
  const auto with = [&](const ConvolutionOptions& options) {
    return convolve(device(), test.input, test.weights, options);
  };
  CHECK(with({.stride = {1, 2}}).shape() == Shape{1, 2, 1, 2});
  CHECK_REFUSED("divided by the groups", with({.groups = 2}));
  CHECK_REFUSED("must divide", with({.groups = 0}));
  CHECK_REFUSED("at least 1", with({.stride = {0}}));
  CHECK_REFUSED("one for each spatial axis", with({.padding = {1, 1, 1}}));
  CHECK_REFUSED("must not be negative", with({.padding = {SIZE_MAX}}));
  CHECK_REFUSED("larger than the padded input", with({.dilation = {2}}));
  CHECK_REFUSED("apart from its inputs",
                convolve(device(), test.input, test.weights, test.input.buffer().slice(0, 8)));
}
