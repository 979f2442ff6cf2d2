// Checks a sort, brings its axis last, and chooses its kernels.

#include "stdlib/sort/rows.hpp"

#include <cube/stdlib/tensor_ops.hpp>

namespace cube::detail {
namespace {

AnyNumbers as_unsigned(const Buffer<u8>& bytes, std::size_t size) {
  AnyNumbers numbers(bytes);
  numbers.type = size == 1   ? DType::u8
                 : size == 2 ? DType::u16
                 : size == 4 ? DType::u32
                             : DType::u64;
  return numbers;
}

Shape moved_last(Shape all, std::size_t axis) {
  const auto moved = all.begin() + static_cast<std::ptrdiff_t>(axis);
  std::rotate(moved, moved + 1, all.end());
  return all;
}

/// The input's lines as rows. They are a copy unless they lie so already, apart from `avoided`.
AnyNumbers rows_of(const Stream& stream, const AnyAxis& input,
                   const std::vector<Buffer<u8>>& avoided) {
  const std::size_t size = size_of(input.numbers.type);
  const Strided rows(moved_last(input.shape, input.axis), moved_last(input.strides, input.axis),
                     SIZE_MAX);
  const Buffer<u8> given = input.numbers.bytes.slice(0, rows.reach * size);
  const auto overlaps = [&](const Buffer<u8>& other) { return overlap(given, other); };
  if (rows.is_contiguous() && std::ranges::none_of(avoided, overlaps))
    return as_unsigned(given, size);
  AnyNumbers copy = scratch_numbers(stream, rows.size, size);
  into_contiguous(stream, given, rows.shape, rows.strides, size, copy.bytes);
  return copy;
}

} // namespace

AnyNumbers scratch_numbers(const Stream& stream, std::size_t count, std::size_t bytes) {
  return as_unsigned(stream.empty<u8>(count * bytes), bytes);
}

Shape top_shape(const Shape& shape, std::size_t axis, std::size_t k) {
  shape_without(shape, axis);
  if (k > shape[axis]) {
    throw Error("top_k cannot take " + std::to_string(static_cast<i64>(k)) + " of the " +
                std::to_string(shape[axis]) + " elements along this axis");
  }
  Shape result = shape;
  result[axis] = k;
  return result;
}

void sort(const Stream& stream, const SortJob& job) {
  const AnyAxis& keys = job.keys;
  const FoldShape shape = FoldShape::of(keys.shape, keys.axis);
  const std::size_t kept = job.kept.value_or(shape.length);
  const std::size_t size = volume(top_shape(keys.shape, keys.axis, kept));
  with_number_type(keys.numbers.type, [](auto /*zero*/) {});
  if (shape.length > UINT32_MAX) throw Error("a sort takes an axis of fewer than 2^32 elements");
  if (job.values && job.values->shape != keys.shape) {
    throw Error("the values of sort_pairs need the shape of its keys, " + to_string(keys.shape) +
                ", not " + to_string(job.values->shape));
  }
  std::vector<Buffer<u8>> outputs;
  for (const auto& output : {job.sorted_keys, job.sorted_values}) {
    if (!output) continue;
    check_size("result", *output, size);
    outputs.push_back(output->bytes);
  }
  if (outputs.size() == 2)
    refuse_overlap(outputs[0], outputs[1], "a sort", "outputs that do not overlap each other");
  if (size == 0) return;

  const KeyOrder order{keys.numbers.type, job.order};
  const u32 most_short = most_short_length(stream.device().features());
  if (!job.kept && shape.length > most_short && order.bits() > 8) outputs.clear();
  SortRows from{shape.outer * shape.inner, shape.length, rows_of(stream, keys, outputs), {}};
  if (job.values) from.values = rows_of(stream, *job.values, outputs);
  if (job.kept) from = candidates_for_top(stream, from, kept, order);

  const bool is_short = from.length <= most_short;
  const std::size_t length = is_short ? kept : from.length;
  const bool is_direct = shape.inner == 1 && length == kept;
  const auto target = [&](const std::optional<AnyNumbers>& output, DType type) {
    return output && is_direct ? as_unsigned(output->bytes, size_of(type))
                               : scratch_numbers(stream, from.count * length, size_of(type));
  };
  SortRows to{from.count, length, target(job.sorted_keys, order.type), {}};
  if (job.sorted_values) to.values = target(job.sorted_values, job.sorted_values->type);
  (is_short ? sort_short : sort_long)(stream, from, to, order);
  if (is_direct) return;
  for (const auto& [rows, output] :
       {std::pair(std::optional(to.keys), job.sorted_keys), {to.values, job.sorted_values}}) {
    if (!rows || !output) continue;
    into_contiguous(stream, rows->bytes, {shape.outer, kept, shape.inner},
                    {shape.inner * length, 1, length}, size_of(rows->type), output->bytes);
  }
}

} // namespace cube::detail
