#include <cube/dsl/variant.hpp>

namespace cube::detail {
namespace {

Operand traced(Slot slot) { return {Operand::Form::traced, slot, {}}; }

DType unsigned_like(DType type) {
  return std::array{DType::u8, DType::u16, DType::u32, DType::u64}.at(
      static_cast<std::size_t>(std::countr_zero(size_of(type))));
}

/// Whether a cast to its unsigned integer gives the bits that the host has.
bool casts_to_bits(DType type) { return type == DType::boolean || is_integer(type); }

} // namespace

void pack_scalar(Slot scalar, DType type, std::size_t byte, Var<u32>* first) {
  if (type == DType::e2m1) builder::refuse("an e2m1 is half a byte; use e2m1x2", Where());
  const Slot own = casts_to_bits(type) ? builder::cast(unsigned_like(type), traced(scalar), Where())
                                       : builder::bit_cast(unsigned_like(type), scalar, Where());
  const Var<u64> bits(builder::cast(DType::u64, traced(own), Where()));
  first[byte / 4] |= cast<u32>(bits) << (byte % 4 * 8);
  if (size_of(type) == 8) first[byte / 4 + 1] = cast<u32>(bits >> 32);
}

Slot unpack_scalar(DType type, std::size_t byte, const Var<u32>* first) {
  if (type == DType::e2m1) builder::refuse("an e2m1 is half a byte; use e2m1x2", Where());
  Var<u64> bits = first[byte / 4] >> (byte % 4 * 8);
  if (size_of(type) == 8) bits |= cast<u64>(first[byte / 4 + 1]) << 32;
  const Slot own = builder::cast(unsigned_like(type), operand(bits), Where());
  return casts_to_bits(type) ? builder::cast(type, traced(own), Where())
                             : builder::bit_cast(type, own, Where());
}

} // namespace cube::detail
