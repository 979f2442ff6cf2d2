// Brings other tools' packed fields into our order, on the device.

#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

/// The byte with the first bit of a field, or a `later` one, and the place of that bit.
std::pair<Var<usize>, Var<u32>> locate(const Var<usize>& row, const Var<usize>& column, u32 later,
                                       const Var<usize>& rows, const Var<usize>& columns,
                                       Packing packing, u32 bits) {
  const Var<usize> byte = column * bits / 8 + later;
  const Var<u32> shift = cast<u32>(column * bits % 8);
  switch (packing) {
  case Packing::rows: return {row * ((columns * bits + 31) / 32 * 4) + byte, shift};
  case Packing::gptq: return {(byte / 4 * rows + row) * 4 + byte % 4, shift};
  case Packing::awq: {
    const Var<usize> nibble = column * rows + row / 8 * 8 + row % 2 * 4 + row % 8 / 2;
    return {nibble / 2, cast<u32>(nibble % 2 * 4)};
  }
  case Packing::bitsandbytes: break;
  }
  const Var<usize> nibble = row * columns + column;
  return {nibble / 2, cast<u32>(4 - nibble % 2 * 4)};
}

/// Each unit makes one word.
void repack_words(Slice<const u8> stored, std::optional<Slice<const u32>> order, Slice<u32> words,
                  Var<usize> rows, Var<usize> columns, Extent words_in_row,
                  Comptime<Packing> packing, Comptime<u32> bits, Comptime<u32> new_bits,
                  Comptime<u32> offset) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= words.len()) cube_terminate;
  const Var<usize> row = i / words_in_row;
  const Var<usize> first = i % words_in_row * (32 / new_bits);
  Var<u32> word = 0;
  for (u32 place = 0; place < 32 / new_bits; ++place) {
    const Var<usize> wanted = min(first + place, columns - 1);
    const Var<usize> column = order ? Var<usize>((*order)[wanted]) : wanted;
    const auto [byte, shift] = locate(row, column, 0, rows, columns, packing, bits);
    Var<u32> both = stored[byte];
    if (8 % bits != 0) {
      const Var<usize> next = locate(row, column, 1, rows, columns, packing, bits).first;
      both |= cast<u32>(stored[min(next, stored.len() - 1)]) << 8;
    }
    const Var<u32> value = (both >> shift & ((1U << bits) - 1)) - u32{offset};
    word |= select(first + place < columns, value & ((1U << new_bits) - 1), 0)
            << (place * new_bits);
  }
  words[i] = word;
}

} // namespace

Buffer<u8> repack(const Device& device, Bytes stored, const PackedFields& fields,
                  const Shape& shape, const std::vector<u32>& order) {
  const u32 new_bits = QuantScheme{}.with_value(fields.value()).bits();
  const std::size_t rows = volume(shape) / shape.back();
  const std::size_t words_in_row = divide_up(shape.back(), 32 / new_bits);
  const Buffer<u32> words = device.empty<u32>(rows * words_in_row);
  launch<repack_words>(device, grid_for(device, words.size()), upload_mapped(device, stored),
                       order.empty() ? std::nullopt : std::optional(device.upload(order)), words,
                       rows, shape.back(), ExtentArgument(words_in_row, words.size(), 1),
                       fields.packing, fields.bits, new_bits, fields.offset);
  // Otherwise a loop over a model's layers could hold all of their copies at once.
  device.stream().sync();
  return words.as<u8>();
}

u32 field_at(std::span<const u32> words, std::size_t first, std::size_t stride, std::size_t index,
             u32 bits) {
  const std::size_t word = first + index * bits / 32 * stride;
  const std::size_t shift = index * bits % 32;
  const u64 next = shift + bits > 32 ? words[word + stride] : 0;
  return static_cast<u32>((words[word] | next << 32U) >> shift) % (1U << bits);
}

} // namespace cube::detail
