#include <cube/stdlib/quant_scheme.hpp>

#include <cmath>
#include <deque>

namespace cube {
namespace {

struct ValueFormat {
  const char* name;
  u32 bits;
  f32 least;
  f32 greatest;
};

ValueFormat format_of(QuantValue value) {
  switch (value) {
  case QuantValue::q8f: return {"q8f", 8, -128, 127};
  case QuantValue::q8s: return {"q8s", 8, -127, 127};
  case QuantValue::q4f: return {"q4f", 4, -8, 7};
  case QuantValue::q4s: return {"q4s", 4, -7, 7};
  case QuantValue::q2f: return {"q2f", 2, -2, 1};
  case QuantValue::q2s: return {"q2s", 2, -1, 1};
  case QuantValue::e5m2: return {"e5m2", 8, -57344, 57344};
  case QuantValue::e4m3: return {"e4m3", 8, -448, 448};
  case QuantValue::e2m1: return {"e2m1", 4, -6, 6};
  }
  throw Error("this number is not a QuantValue");
}

/// Every table that a scheme has had. The first is the empty one.
struct Tables {
  std::mutex mutex;
  std::deque<std::vector<f32>> all{{}};
};

Tables& tables() {
  static Tables& only = *new Tables;
  return only;
}

std::string level_name(ScaleType type, const Shape& block) {
  constexpr std::array names{"f32", "f16", "bf16", "ue4m3", "ue8m0"};
  std::string unit;
  for (const std::size_t extent : block) unit += (unit.empty() ? "" : "x") + std::to_string(extent);
  return std::string(", ") + names.at(static_cast<std::size_t>(type)) + " per " +
         (unit.empty() ? "tensor" : unit);
}

} // namespace

QuantScheme QuantScheme::nvfp4() {
  return mxfp4().per_block({16}, ScaleType::ue4m3).per_tensor(ScaleType::f32);
}

QuantScheme QuantScheme::mxfp4() {
  return mxfp8().with_value(QuantValue::e2m1).with_store(QuantStore::packed_native);
}

QuantScheme QuantScheme::mxfp8() { return fp8_block().per_block({32}, ScaleType::ue8m0); }

QuantScheme QuantScheme::nf4() {
  return int4()
      .per_block({64}, ScaleType::f32)
      .with_mode(QuantMode::lookup)
      .with_table({-1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,
                   -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0.0F,
                   0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F,
                   0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F,
                   0.7229568362236023F, 1.0F});
}

QuantScheme QuantScheme::fp8_block() {
  return QuantScheme{}
      .with_value(QuantValue::e4m3)
      .with_store(QuantStore::native)
      .per_block({128, 128}, ScaleType::f32);
}

QuantScheme QuantScheme::int4() {
  return QuantScheme{}.with_value(QuantValue::q4f).per_block({128}, ScaleType::f16);
}

std::vector<std::pair<std::string, QuantScheme>> QuantScheme::presets() {
  return {{"nvfp4", nvfp4()}, {"mxfp4", mxfp4()},         {"mxfp8", mxfp8()},
          {"nf4", nf4()},     {"fp8_block", fp8_block()}, {"int4", int4()}};
}

QuantScheme QuantScheme::with_value(QuantValue value) const {
  QuantScheme result = *this;
  result.value_ = value;
  return result;
}

QuantScheme QuantScheme::with_store(QuantStore store, u32 axis) const {
  QuantScheme result = *this;
  result.store_ = store;
  result.packed_axis_ = axis;
  return result;
}

QuantScheme QuantScheme::with_mode(QuantMode mode) const {
  QuantScheme result = *this;
  result.mode_ = mode;
  return result;
}

QuantScheme QuantScheme::with_table(const std::vector<f32>& table) const {
  const auto is_sound = [](f32 entry) {
    return detail::widened(entry) == 0 || std::isnormal(entry);
  };
  if (!std::all_of(table.begin(), table.end(), is_sound) ||
      std::all_of(table.begin(), table.end(), [](f32 entry) { return entry == 0; })) {
    throw Error("a table holds normal numbers and zeros, and not only zeros");
  }
  const auto is_same = [&](const std::vector<f32>& other) {
    return std::equal(table.begin(), table.end(), other.begin(), other.end(),
                      [](f32 a, f32 b) { return std::bit_cast<u32>(a) == std::bit_cast<u32>(b); });
  };
  const std::scoped_lock lock(tables().mutex);
  auto& all = tables().all;
  QuantScheme result = *this;
  result.table_ = static_cast<u32>(std::find_if(all.begin(), all.end(), is_same) - all.begin());
  if (result.table_ == all.size()) all.push_back(table);
  return result;
}

QuantScheme QuantScheme::per_block(const Shape& extents, ScaleType type) const {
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
  QuantScheme result = *this;
  result.tensor_scale_ = type;
  result.has_tensor_scale_ = 1;
  return result;
}

std::span<const f32> QuantScheme::table() const {
  const std::scoped_lock lock(tables().mutex);
  return tables().all[table_];
}

Shape QuantScheme::block() const { return {block_.begin(), block_.begin() + block_rank_}; }

std::optional<ScaleType> QuantScheme::global_type() const {
  return block_rank_ != 0 && has_tensor_scale_ != 0 ? std::optional(tensor_scale_) : std::nullopt;
}

u32 QuantScheme::bits() const { return format_of(value_).bits; }

f32 QuantScheme::min_value() const {
  return table_ != 0 ? *std::min_element(table().begin(), table().end()) : format_of(value_).least;
}

f32 QuantScheme::max_value() const {
  return table_ != 0 ? *std::max_element(table().begin(), table().end())
                     : format_of(value_).greatest;
}

std::string QuantScheme::name() const {
  constexpr std::array modes{"", " lookup", " affine"};
  constexpr std::array stores{"", " in bytes", " in pairs"};
  return std::string(format_of(value_).name) + modes.at(static_cast<std::size_t>(mode_)) +
         stores.at(static_cast<std::size_t>(store_)) +
         (packed_axis_ != 0 ? " along axis " + std::to_string(packed_axis_) : "") +
         level_name(scale_type(), block()) + (global_type() ? level_name(tensor_scale_, {}) : "");
}

void QuantScheme::check() const {
  const auto refuse = [&](const std::string& cause) {
    throw Error("the scheme " + name() + ' ' + cause);
  };
  if (store_ == QuantStore::native && bits() != 8)
    refuse("has a byte for each value, which needs 8-bit values");
  if (store_ == QuantStore::packed_native && value_ != QuantValue::e2m1)
    refuse("packs pairs, which only e2m1 values do");
  if (mode_ == QuantMode::affine && !is_integer())
    refuse("has zero points, which need integer values");
  if (mode_ != QuantMode::lookup && table_ != 0)
    refuse("has a table without lookup; add with_mode(QuantMode::lookup)");
  if (mode_ == QuantMode::lookup && table().size() != 1U << bits()) {
    refuse("needs a table of " + std::to_string(1U << bits()) + " entries, but has " +
           std::to_string(table().size()) + "; use with_table");
  }
}

} // namespace cube
