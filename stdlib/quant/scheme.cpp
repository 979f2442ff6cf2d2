#include <cube/stdlib/quant_scheme.hpp>

namespace cube {
namespace {

struct ValueFormat {
  const char* name;
  u32 bits;
  bool is_full;
};

ValueFormat format_of(QuantValue value) {
  switch (value) {
  case QuantValue::q8f: return {"q8f", 8, true};
  case QuantValue::q8s: return {"q8s", 8, false};
  case QuantValue::q4f: return {"q4f", 4, true};
  case QuantValue::q4s: return {"q4s", 4, false};
  case QuantValue::q2f: return {"q2f", 2, true};
  case QuantValue::q2s: return {"q2s", 2, false};
  }
  throw Error("this number is not a QuantValue");
}

[[noreturn]] void refuse_two_levels() {
  throw Error("a scheme has scales per block or per tensor, not both; drop one of the two calls");
}

} // namespace

QuantScheme QuantScheme::with_value(QuantValue value) const {
  QuantScheme result = *this;
  result.value_ = value;
  return result;
}

QuantScheme QuantScheme::per_block(const Shape& extents, ScaleType type) const {
  if (has_tensor_scale_) refuse_two_levels();
  if (extents.empty() || extents.size() > max_block_rank) {
    throw Error("a block has 1 to " + std::to_string(max_block_rank) + " extents, not " +
                std::to_string(extents.size()));
  }
  QuantScheme result = *this;
  result.block_ = {};
  result.block_rank_ = 0;
  result.block_scale_ = type;
  for (const std::size_t extent : extents) {
    if (extent == 0 || extent > INT32_MAX) {
      throw Error("a block's extent is from 1 to " + std::to_string(INT32_MAX) + ", not " +
                  std::to_string(extent));
    }
    result.block_.at(result.block_rank_++) = static_cast<u32>(extent);
  }
  return result;
}

QuantScheme QuantScheme::per_tensor(ScaleType type) const {
  if (block_rank_ != 0) refuse_two_levels();
  QuantScheme result = *this;
  result.tensor_scale_ = type;
  result.has_tensor_scale_ = true;
  return result;
}

u32 QuantScheme::bits() const { return format_of(value_).bits; }
i32 QuantScheme::max_value() const { return static_cast<i32>(1U << (bits() - 1)) - 1; }
i32 QuantScheme::min_value() const { return -max_value() - (format_of(value_).is_full ? 1 : 0); }
Shape QuantScheme::block() const { return {block_.begin(), block_.begin() + block_rank_}; }

std::string QuantScheme::name() const {
  constexpr std::array scale_names{"f32", "f16", "bf16", "ue4m3", "ue8m0"};
  std::string unit;
  for (const std::size_t extent : block())
    unit += (unit.empty() ? "" : "x") + std::to_string(extent);
  return std::string(format_of(value_).name) + ", " +
         scale_names.at(static_cast<std::size_t>(scale_type())) + " per " +
         (unit.empty() ? "tensor" : unit);
}

} // namespace cube
