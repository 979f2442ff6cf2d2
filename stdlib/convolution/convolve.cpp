// A convolution is a matmul of patches, which its kernels gather as they read them, by the filters.
// Groups with very few output channels would leave its tiles empty, so there a unit sums one
// element.

#include "stdlib/matmul/operand.hpp"

#include <cube/convolution.hpp>

namespace cube::detail {
namespace {

constexpr std::size_t most_size = std::size_t{1} << 30U;

/// One axis has a single row before it.
Patches patches_for(const Shape& input, const Shape& weights, const ConvolutionOptions& options) {
  const auto require = [&](bool holds, const char* need) {
    if (holds) return;
    throw Error("convolve cannot take an input of " + to_string(input) + " and weights of " +
                to_string(weights) + ": " + need);
  };
  require((input.size() == 3 || input.size() == 4) && weights.size() == input.size(),
          "both must have one or two spatial axes, between a first axis and the channels");
  const std::size_t groups = options.groups;
  require(groups != 0 && input.back() % groups == 0 && weights[0] % groups == 0,
          "the groups must divide the channels of the input and of the output");
  require(weights.back() == input.back() / groups,
          "the last axis of the weights must be the input's channels, divided by the groups");
  const std::size_t filter = volume({weights.begin() + 1, weights.end()});
  require(filter != 0 && filter <= most_k_at_once, "a filter must have 1 to 65536 weights");

  const std::size_t count = input.size() - 2;
  Patches patches{{{{1, 1, 1, 1, 1, 0, 0}}}, weights.back()};
  for (std::size_t i = 0; i < count; ++i) {
    const auto option = [&](const Shape& numbers) {
      require(
          numbers.size() == 1 || numbers.size() == count,
          "a stride, a padding or a dilation must have one number, or one for each spatial axis");
      require(numbers[i % numbers.size()] <= most_size,
              "a stride, a padding or a dilation must not be negative, nor over 2^30");
      return numbers[i % numbers.size()];
    };
    PatchAxis& axis = patches.axes.at(2 - count + i);
    axis = {.size = input[i + 1],
            .positions = 0,
            .taps = weights[i + 1],
            .stride = option(options.stride),
            .dilation = option(options.dilation),
            .padding = option(options.padding),
            .input_stride = 0};
    require(axis.stride != 0 && axis.dilation != 0, "strides and dilations must be at least 1");
    require(axis.size <= most_size, "a spatial axis has up to 2^30 elements");
    const std::size_t padded =
        axis.size + axis.padding + option(options.end_padding.value_or(options.padding));
    const std::size_t reach = (axis.taps - 1) * axis.dilation + 1;
    require(reach <= padded, "the dilated filter is larger than the padded input");
    axis.positions = (padded - reach) / axis.stride + 1;
  }
  return patches;
}

/// The stride of these axes as one, if they have that.
std::optional<std::size_t> joined_stride(const AnyMatrix& tensor, std::size_t first,
                                         std::size_t end) {
  std::optional<std::size_t> stride;
  std::size_t count = 1;
  for (std::size_t axis = end; axis-- > first;) {
    if (tensor.shape[axis] == 1) continue;
    if (!stride) stride = tensor.strides[axis];
    if (tensor.strides[axis] != *stride * count) return std::nullopt;
    count *= tensor.shape[axis];
  }
  return stride.value_or(1);
}

/// A line for each output channel of a group.
Lines filters_of(const Stream& stream, AnyMatrix weights, std::size_t groups) {
  const std::size_t length = volume(weights.shape) / weights.shape[0];
  if (joined_stride(weights, 1, weights.shape.size()) != 1) {
    const Buffer<u8> copy = stream.empty<u8>(volume(weights.shape) * size_of(weights.type));
    into_contiguous(stream, weights.bytes, weights.shape, weights.strides, size_of(weights.type),
                    copy);
    weights.bytes = copy;
    weights.strides[0] = length;
  }
  const std::size_t count = weights.shape[0] / groups;
  const std::size_t stride = weights.strides[0];
  return {weights.bytes, weights.type,
          groups,        count,
          length,        groups == 1 ? 0 : count * stride,
          stride,        1};
}

/// Shows the caller's epilogue all groups' channels as columns.
class ByChannel final : public AnyEpilogue {
public:
  ByChannel(const AnyEpilogue* next, std::size_t each) : next_(next), each_(each) {}

  [[nodiscard]] bool takes_two() const override { return false; }
  void bind(Binder& binder) const override {
    binder.comptime_type<ByChannel>();
    binder.bind<Var<usize>>(each_);
    next_->bind(binder);
  }
  [[nodiscard]] TracedEpilogue declare() const override {
    const auto each = cube::declare<Var<usize>>(0);
    return [each, next = next_->declare()](std::span<const AnySum> sums, const MatmulPosition& at) {
      return next(sums, {0, at.row, at.batch * each + at.column});
    };
  }

private:
  const AnyEpilogue* next_;
  std::size_t each_;
};

/// Its sums are those of `plain`.
template <class T, class Sum>
void direct(MatmulOperand<T> a, MatmulOperand<T> b, Output out, Extent channels, Extent each,
            Var<u32> k_size) {
  const Var<usize> pixel = absolute_pos() / channels;
  cube_if (pixel >= out.rows) cube_terminate;
  const Var<usize> group = absolute_pos() % channels / each;
  const Var<usize> column = absolute_pos() % channels % each;
  Var<Sum> sum;
  cube_for (k, range(k_size)) {
    const Loaded<T> weight = b.runs_along ? b.read(group, column, k) : b.read(group, k, column);
    sum += a.read(group, pixel, k).template as<Sum>()[0] * weight.template as<Sum>()[0];
  }
  out.write({sum}, {group, pixel, column});
}

} // namespace

Shape convolution_shape(const Shape& input, const Shape& weights,
                        const ConvolutionOptions& options) {
  const auto [down, across] = patches_for(input, weights, options).axes;
  Shape shape{input[0], down.positions, across.positions, weights[0]};
  if (input.size() == 3) shape.erase(shape.begin() + 1);
  volume(shape);
  return shape;
}

void convolve(const Stream& stream, const AnyMatrix& input, const AnyMatrix& weights,
              const AnyNumbers& output, const ConvolutionOptions& options,
              const AnyEpilogue* epilogue) {
  const std::size_t size = volume(convolution_shape(input.shape, weights.shape, options));
  check_types(input.type, output.type);
  check_size("result", output.bytes.size() / size_of(output.type), size);
  if (size == 0) return;
  const AnyOperand no_view{weights};
  for (const AnyMatrix* operand : {&input, &weights})
    refuse_overlap(output.bytes, region_of(*operand), "convolve",
                   "an output apart from its inputs");
  check_epilogue_overlap(output.bytes, epilogue, "convolve");

  Patches patches = patches_for(input.shape, weights.shape, options);
  const std::size_t rank = input.shape.size();
  patches.axes[0].input_stride = rank == 4 ? input.strides[1] : 0;
  patches.axes[1].input_stride = input.strides[rank - 2];
  const std::size_t groups = options.groups;
  const std::size_t channels = weights.shape[0];
  const std::size_t pixels = size / channels;
  const Lines b = filters_of(stream, weights, groups);
  const std::size_t group_stride = groups == 1 ? 0 : patches.channels * input.strides.back();
  Lines a{input.bytes,      input.type,           groups,  pixels, b.length, group_stride,
          input.strides[0], input.strides.back(), &patches};
  const auto is_pointwise = [](const PatchAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.positions == axis.size;
  };
  if (const auto stride = joined_stride(input, 0, rank - 1);
      stride && std::ranges::all_of(patches.axes, is_pointwise)) {
    a.patches = nullptr;
    a.line_stride = *stride;
  }
  const Lines c{
      output.bytes, output.type, groups, pixels, b.count, groups == 1 ? 0 : b.count, channels, 1};
  const ByChannel by_channel(epilogue, b.count);
  const Problem problem{a, b, c, no_view, epilogue != nullptr ? &by_channel : nullptr, 0};

  if (a.patches == nullptr || b.count > 4 || problem.sums_in_parts()) {
    solve(stream, problem, {.tf32 = options.tf32, .tune = options.tune});
    return;
  }
  with_sum_type(problem, [&]<class T, class Sum>(T /*operand*/, Sum /*sum*/) {
    launch<direct<T, Sum>>(stream, grid_for(stream, size), OperandArgument(a, nullptr, 1),
                           OperandArgument(b, nullptr, 1), problem,
                           ExtentArgument(channels, size + 1024, 1),
                           ExtentArgument(b.count, channels, 1), b.length);
  });
}

} // namespace cube::detail
