#pragma once

// One quantized layer of a checkpoint that another tool wrote. Each tool's loader checks the
// layer's tensors against the configuration, and converts them to a `QuantizedTensor`.

#include "stdlib/files/model_state.hpp"

#include <set>

namespace cube::detail {

/// How a tool lays out the fields of N x K weights.
enum class Packing : u8 {
  /// Each row is a stream of bits, padded to `u32` words.
  rows,
  /// The same, but the words are transposed: word `i` of every row comes before word `i + 1`.
  gptq,
  /// K x N nibbles. A word has eight rows, in the order 0, 2, 4, 6, 1, 3, 5, 7.
  awq,
  /// Row-major nibbles without padding, the first of a byte in its high half.
  bitsandbytes,
};

struct PackedFields {
  Packing packing;
  u32 bits;
  /// What is subtracted from a field to give its value.
  u32 offset;

  /// The narrowest integers that hold the fields.
  [[nodiscard]] QuantValue value() const {
    return bits <= 2 ? QuantValue::q2f : bits <= 4 ? QuantValue::q4f : QuantValue::q8f;
  }
};

/// The `packed_u32` values of `fields.value()`. Column `j` is the stored column `order[j]`, unless
/// the order is empty.
Buffer<u8> repack(const Device& device, Bytes stored, const PackedFields& fields,
                  const Shape& shape, const std::vector<u32>& order = {});

/// Field `index` of a stream of bits, whose words lie `stride` apart from word `first` on.
u32 field_at(std::span<const u32> words, std::size_t first, std::size_t stride, std::size_t index,
             u32 bits);

class Layer {
public:
  /// `name` is the one that `load` takes.
  Layer(const ModelState& model, const Device& on, std::string name, const StoredTensor& stored);

  /// Throws a `FileError` that names the layer.
  [[noreturn]] void refuse(const std::string& cause) const;

  /// The tensor whose name is the layer's with this suffix, or null. It counts as used.
  const StoredTensor* find(std::string_view suffix);
  const StoredTensor& part(std::string_view suffix);
  /// The same for `X.last`, where the layer is `X.weight`.
  const StoredTensor* find_sibling(std::string_view last);
  const StoredTensor& sibling(std::string_view last);

  /// Throws unless the tensor has this type and shape. Axes of extent 1 do not count, and an empty
  /// `type` stands for any.
  const StoredTensor& expect(const StoredTensor& tensor, std::string_view type,
                             const Shape& shape) const;
  /// The shape of the values, which must have two axes or more, and elements.
  [[nodiscard]] const Shape& values_shape() const;
  /// Throws if the layer has a tensor that may change its meaning, and that was not used.
  void check_all_used() const;

  // The configuration, by keys within its quantization.
  template <class T>
  [[nodiscard]] const T* setting(const std::string& key) const {
    return find_value<T>(model_->metadata.entries, model_->quantization + key);
  }
  /// In lower case.
  [[nodiscard]] std::string word(const std::string& key, const std::string& fallback = "") const;
  /// From 1 to `INT32_MAX`.
  [[nodiscard]] std::size_t count(const std::string& key) const;
  /// Two such counts.
  [[nodiscard]] Shape block(const std::string& key) const;
  /// The keys that start with `prefix`, without it.
  [[nodiscard]] std::vector<std::string> keys_under(const std::string& prefix) const;

  /// `scheme` with the type of `scales`, one for each `block` of `shape`; checks their shape.
  [[nodiscard]] QuantScheme with_scales(const QuantScheme& scheme, const StoredTensor& scales,
                                        const Shape& shape, Shape block) const;
  /// The columns in the order of their groups, from each one's group. Empty if they are in it.
  [[nodiscard]] std::vector<u32> order_by_group(const StoredTensor& groups, std::size_t columns,
                                                std::size_t group_size) const;
  /// Zero points that are all zero are dropped, since symmetric weights decode faster.
  [[nodiscard]] WeightTensor weights(const Shape& shape, const QuantScheme& scheme,
                                     QuantizedBuffers buffers,
                                     const std::vector<u8>& zero_points = {},
                                     const std::vector<u32>& order = {}) const;
  /// Weights whose values are bytes as we store them: `I8`, fp8, or `U8` pairs of `e2m1`.
  [[nodiscard]] WeightTensor scaled_bytes(const StoredTensor& scales, const Shape& block,
                                          std::optional<f32> global = std::nullopt,
                                          const std::vector<u8>& zero_points = {}) const;
  /// The one `F32` of a tensor.
  [[nodiscard]] f32 factor_in(const StoredTensor& tensor) const;

  [[nodiscard]] const Path& path() const { return model_->path; }
  /// The name without its `weight`.
  [[nodiscard]] std::string stem() const;
  [[nodiscard]] const StoredTensor& values() const { return *values_; }

  Device device;

private:
  const StoredTensor* use(const std::string& name);

  const ModelState* model_;
  std::string name_;
  const StoredTensor* values_;
  std::set<const StoredTensor*> used_;
};

/// The stored tensors that belong to the quantized weights `name`, such as their scales.
std::vector<const StoredTensor*> parts_of_layer(const ModelState& model, const std::string& name);

/// What follows the name of 4-bit weights of bitsandbytes for their description.
inline constexpr std::array bitsandbytes_states{".quant_state.bitsandbytes__nf4",
                                                ".quant_state.bitsandbytes__fp4"};

WeightTensor load_gptq(Layer& layer);
WeightTensor load_awq(Layer& layer);
WeightTensor load_bitsandbytes(Layer& layer);
WeightTensor load_compressed_tensors(Layer& layer);

} // namespace cube::detail
