#pragma once

#include "support/test.hpp"

#include <cube/convolution.hpp>

namespace test {

/// Small integers in tensors of four axes, so that `convolve` is exact.
template <class T>
struct ConvolutionCase {
  ConvolutionCase(const Shape& input_shape, const Shape& weight_shape, ConvolutionOptions settings,
                  bool channels_first = false)
      : options(std::move(settings)), input(tensor(pixels, input_shape, channels_first)),
        weights(tensor(filters, weight_shape, channels_first)) {}

  [[nodiscard]] std::vector<f32> wanted() const {
    const Shape& in = input.shape();
    const Shape& filter = weights.shape();
    const auto of = [](const Shape& numbers, std::size_t i) { return numbers[i % numbers.size()]; };
    const auto positions = [&](std::size_t i) {
      const std::size_t padded =
          in[i + 1] + of(options.padding, i) + of(options.end_padding.value_or(options.padding), i);
      return (padded - (filter[i + 1] - 1) * of(options.dilation, i) - 1) / of(options.stride, i) +
             1;
    };
    const std::size_t down = positions(0);
    const std::size_t across = positions(1);
    return tabulate<f32>(in[0] * down * across * filter[0], [&](std::size_t i) {
      const std::size_t channel = i % filter[0];
      const std::size_t pixel = i / filter[0];
      const auto place = [&](std::size_t axis, std::size_t position, std::size_t tap) {
        return position * of(options.stride, axis) + tap * of(options.dilation, axis) -
               of(options.padding, axis);
      };
      f32 sum = 0;
      for (std::size_t tap = 0; tap < filter[1] * filter[2]; ++tap) {
        const std::size_t y = place(0, pixel / across % down, tap / filter[2]);
        const std::size_t x = place(1, pixel % across, tap % filter[2]);
        const std::size_t first = channel / (filter[0] / options.groups) * filter[3];
        for (std::size_t c = 0; c < filter[3] && y < in[1] && x < in[2]; ++c) {
          sum += pixels[index(input, {pixel / across / down, y, x, first + c})] *
                 filters[index(weights, {channel, tap / filter[2], tap % filter[2], c})];
        }
      }
      return sum;
    });
  }

  void check() const {
    INFO(detail::to_string(input.shape()), " by ", detail::to_string(weights.shape()));
    const std::vector<f32> sums = wanted();
    const Buffer<f32> out = device().empty<f32>(sums.size());
    convolve(device(), input, weights, out, options);
    CHECK(out.read() == sums);
  }

  ConvolutionOptions options;
  std::vector<f32> pixels, filters;
  TensorBuffer<T> input, weights;

private:
  static std::size_t index(const TensorBuffer<T>& of, const std::array<std::size_t, 4>& at) {
    return std::inner_product(at.begin(), at.end(), of.strides().begin(), std::size_t{0});
  }

  static TensorBuffer<T> tensor(std::vector<f32>& numbers, const Shape& shape,
                                bool channels_first) {
    numbers = random_between<f32>(shape[0] * shape[1] * shape[2] * shape[3], -4, 4, shape[0]);
    for (f32& number : numbers) number = std::round(number);
    const Buffer<T> buffer =
        device().upload(tabulate<T>(numbers.size(), [&](std::size_t i) { return numbers[i]; }));
    if (!channels_first) return {buffer, shape};
    return TensorBuffer(buffer, {shape[0], shape[3], shape[1], shape[2]}).permuted({0, 2, 3, 1});
  }
};

} // namespace test
