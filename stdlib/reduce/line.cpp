#include "stdlib/reduce/line.hpp"

#include <cube/stdlib/tensor_ops.hpp>

namespace cube::detail {
namespace {

bool is_row_major(const AnyAxis& input) {
  std::size_t stride = 1;
  for (std::size_t axis = input.shape.size(); axis-- > 0;) {
    if (input.shape[axis] != 1 && input.strides[axis] != stride) return false;
    stride *= input.shape[axis];
  }
  return true;
}

} // namespace

DType wide_type(DType input, DType output, const Features& features) {
  for (const DType type : {input, output}) with_number_type(type, [](auto /*zero*/) {});
  const bool is_long = size_of(input) == 8 || size_of(output) == 8;
  // A float holds the sums that 64 bits of integer do not.
  if (is_real(input) || (size_of(input) == 8 && is_real(output))) {
    const bool needs_f64 = input == DType::f64 || output == DType::f64;
    return needs_f64 || (is_long && features.f64_arithmetic) ? DType::f64 : DType::f32;
  }
  if (is_long || is_real(output)) return is_signed(input) ? DType::i64 : DType::u64;
  return is_signed(input) ? DType::i32 : DType::u32;
}

Shape shape_without(const Shape& shape, std::size_t axis) {
  if (axis >= shape.size()) {
    const auto given = static_cast<i64>(axis);
    throw Error("a tensor of shape " + to_string(shape) + " has no axis " + std::to_string(given) +
                (given < 0 ? "; axes count from 0, the outermost" : ""));
  }
  Shape others = shape;
  others.erase(others.begin() + static_cast<std::ptrdiff_t>(axis));
  return others;
}

void check_size(const char* what, const AnyNumbers& numbers, std::size_t wanted) {
  check_size(what, numbers.bytes.size() / size_of(numbers.type), wanted);
}

void check_size(const char* what, std::size_t size, std::size_t wanted) {
  if (size == wanted) return;
  throw Error(std::string("the ") + what + " needs " + std::to_string(wanted) +
              " elements, but its buffer has " + std::to_string(size));
}

LineShape LineShape::of(const Stream& stream, const AnyAxis& input, const Buffer<u8>& output,
                        bool may_be_in_place) {
  const Shape others = shape_without(input.shape, input.axis);
  const auto axis = others.begin() + static_cast<std::ptrdiff_t>(input.axis);
  LineShape shape{input.numbers, volume({others.begin(), axis}), input.shape[input.axis],
                  volume({axis, others.end()})};
  const std::size_t element_bytes = size_of(input.numbers.type);
  const std::size_t bytes = volume(input.shape) * element_bytes;
  Buffer<u8>& source = shape.numbers.bytes;
  const Region elements(source, element_bytes, input.shape, input.strides);
  const bool overlaps = overlap(elements, output);
  if (bytes == 0) return shape;
  if (is_row_major(input)) {
    source = source.slice(0, bytes);
    const bool is_in_place =
        output.size() == bytes && memory_of(source).address == memory_of(output).address;
    if (!overlaps || (may_be_in_place && is_in_place)) return shape;
  } else if (const std::size_t reach = Strided(input.shape, input.strides, SIZE_MAX).reach;
             reach < volume(input.shape) || (!overlaps && input.strides.back() == 1)) {
    // It is broadcast, so a copy would be larger than it; or it reads well as it is.
    source = source.slice(0, reach * element_bytes);
    if (overlaps) {
      const Buffer<u8> given = std::exchange(source, stream.empty<u8>(source.size()));
      stream.copy(given, source);
    }
    shape.strides = {others, input.strides, input.strides[input.axis]};
    shape.strides->strides.erase(shape.strides->strides.begin() + (axis - others.begin()));
    return shape;
  }
  const Buffer<u8> copy = stream.empty<u8>(bytes);
  into_contiguous(stream, source, input.shape, input.strides, element_bytes, copy);
  source = copy;
  return shape;
}

LinePlan LineShape::plan(const Stream& stream, u32 most_items, u32 turns, u32 neighbours) const {
  constexpr std::size_t widest_read = 32;
  const std::size_t units = grid_for(stream, 1).dim.x;
  const std::size_t width =
      inner == 1 ? std::gcd(length, std::min<std::size_t>(16 / size_of(numbers.type), 8)) : 1;
  const std::size_t vectors = length / width;
  const std::size_t spacing = std::min(std::bit_ceil(inner), widest_read);
  const std::size_t least_group =
      std::min(std::bit_ceil(vectors), std::max<std::size_t>(neighbours / spacing, 1));
  const std::size_t group =
      std::clamp(std::bit_ceil(divide_up(vectors, turns)), least_group, units / spacing);
  const std::size_t items = std::clamp<std::size_t>(divide_up(vectors, group), 1, most_items);
  return {static_cast<u32>(width),
          static_cast<u32>(group),
          static_cast<u32>(spacing),
          static_cast<u32>(items),
          vectors <= group * items,
          vectors != 0 && vectors % (group * items) == 0 && lines() % (units / group) == 0,
          static_cast<u16>(units)};
}

} // namespace cube::detail
