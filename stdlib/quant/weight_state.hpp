#pragma once

#include <cube/stdlib/weight_tensor.hpp>

#include <variant>

namespace cube::detail {

/// How the stored columns of a `WeightTensor` are ordered.
struct ColumnOrder {
  /// For each stored column, the tensor's.
  Buffer<u32> columns;
  /// The inverse.
  Buffer<u32> places;
};

struct WeightState {
  using Stored = std::variant<Floats, QuantizedTensor, BlockSource>;

  /// Those of the values and the scales.
  [[nodiscard]] std::vector<Buffer<u8>> buffers() const;

  Stored stored;
  Shape shape;
  std::optional<ColumnOrder> order = {};
};

bool have_one_format(const WeightTensor& first, const WeightTensor& second);
/// `ColumnOrder::columns`; empty without one.
std::vector<u32> column_order_of(const WeightTensor& weights);

} // namespace cube::detail
