// GGUF files of versions 2 and 3: a header, metadata, the tensors' entries, and aligned data.

#include "stdlib/files/model_state.hpp"

namespace cube::detail {
namespace {

struct TensorType {
  u32 number;
  std::string_view name;
  u32 values;
  u32 bytes;
};

// clang-format off
constexpr auto tensor_types = std::to_array<TensorType>({
    {0, "F32", 1, 4}, {1, "F16", 1, 2}, {2, "Q4_0", 32, 18}, {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22}, {7, "Q5_1", 32, 24}, {8, "Q8_0", 32, 34}, {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110}, {12, "Q4_K", 256, 144}, {13, "Q5_K", 256, 176}, {14, "Q6_K", 256, 210},
    {15, "Q8_K", 256, 292}, {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50}, {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110}, {22, "IQ2_S", 256, 82}, {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},
    {25, "I16", 1, 2}, {26, "I32", 1, 4}, {27, "I64", 1, 8}, {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56}, {30, "BF16", 1, 2}, {34, "TQ1_0", 256, 54}, {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17}, {40, "NVFP4", 64, 36}, {41, "Q1_0", 128, 18}});
// clang-format on

constexpr u32 bool_type = 7;
constexpr u32 text_type = 8;
constexpr u32 array_type = 9;

class Reader {
public:
  Reader(const MappedFile& file, MetadataBuilder& metadata)
      : file_(file), metadata_(metadata), rest_(file.bytes) {}

  [[noreturn]] void refuse(const std::string& cause) const { throw FileError(file_.path, cause); }
  [[nodiscard]] std::size_t position() const { return file_.bytes.size() - rest_.size(); }

  /// Throws unless the file has room for so many items.
  void expect(u64 count, std::size_t least_bytes_each) const {
    if (count <= rest_.size() / least_bytes_each) return;
    refuse("is truncated or damaged: its header goes past its end, from byte " +
           std::to_string(position()));
  }

  Bytes take(u64 count, std::size_t bytes_each) {
    expect(count, bytes_each);
    const Bytes taken = rest_.first(count * bytes_each);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T next() {
    T value{};
    std::memcpy(&value, take(1, sizeof value).data(), sizeof value);
    return value;
  }

  std::string text() {
    const Bytes bytes = take(next<u64>(), 1);
    metadata_.charge(file_.path, 1, sizeof(std::string) + bytes.size());
    return std::string(text_of(bytes));
  }

  /// Arrays of arrays get a key for each of theirs.
  void read_value(const std::string& key, u32 type, u32 depth) {
    const bool is_array = type == array_type;
    if (is_array) type = next<u32>();
    const u64 count = is_array ? next<u64>() : 1;
    if (type != array_type) {
      MetadataValue all = list(key, type, count);
      return metadata_.add(file_.path, key, is_array ? std::move(all) : first_of(all, type));
    }
    if (depth == deepest_metadata) refuse("has arrays that are nested over 32 deep");
    for (u64 i = 0; i < count; ++i) {
      metadata_.charge(file_.path, key.size(), 1);
      read_value(key + '.' + std::to_string(i), array_type, depth + 1);
    }
  }

private:
  template <class T>
  MetadataValue numbers(u64 count) {
    const Bytes bytes = take(count, sizeof(T));
    metadata_.charge(file_.path, count, sizeof(i64));
    const std::vector<T> all = elements_of<T>(bytes);
    bool are_integers = std::is_integral_v<T>;
    if constexpr (std::is_same_v<T, u64>)
      are_integers = std::ranges::all_of(all, [](u64 value) { return value <= INT64_MAX; });
    if (are_integers) return std::vector<i64>(all.begin(), all.end());
    return std::vector<f64>(all.begin(), all.end());
  }

  MetadataValue list(const std::string& key, u32 type, u64 count) {
    // By the number of the type.
    constexpr std::array elements{DType::u8,  DType::i8,  DType::u16, DType::i16, DType::u32,
                                  DType::i32, DType::f32, DType::u8,  DType::u8,  DType::u8,
                                  DType::u64, DType::i64, DType::f64};
    if (type >= elements.size())
      refuse("is damaged: " + in_quotes(key) + " has the unknown type " + std::to_string(type));
    if (type != text_type) {
      return dispatch<u8, i8, u16, i16, u32, i32, f32, u64, i64, f64>(
          elements.at(type), [&]<class T>(T /*zero*/) { return numbers<T>(count); });
    }
    expect(count, sizeof(u64));
    std::vector<std::string> texts;
    while (texts.size() < count) texts.push_back(text());
    return texts;
  }

  static MetadataValue first_of(const MetadataValue& list, u32 type) {
    if (type == text_type) return std::get<std::vector<std::string>>(list)[0];
    if (const auto* floats = std::get_if<std::vector<f64>>(&list)) return floats->front();
    const i64 integer = std::get<std::vector<i64>>(list)[0];
    return type == bool_type ? MetadataValue(integer != 0) : MetadataValue(integer);
  }

  const MappedFile& file_;
  MetadataBuilder& metadata_;
  Bytes rest_;
};

struct Entry {
  StoredTensor tensor;
  u64 offset = 0;
  /// Zero for a type that is not known.
  u64 bytes = 0;
};

Entry read_entry(Reader& reader) {
  Entry entry;
  StoredTensor& tensor = entry.tensor;
  tensor.name = reader.text();
  const auto refuse = [&](const std::string& cause) {
    reader.refuse("is damaged: " + in_quotes(tensor.name) + ' ' + cause);
  };
  const auto rank = reader.next<u32>();
  if (rank > 8) refuse("has " + std::to_string(rank) + " axes");
  tensor.shape = elements_of<std::size_t>(reader.take(rank, sizeof(u64)));
  std::ranges::reverse(tensor.shape);
  const auto number = reader.next<u32>();
  entry.offset = reader.next<u64>();

  f64 bound = 1;
  for (const std::size_t extent : tensor.shape)
    bound *= static_cast<f64>(std::max<std::size_t>(extent, 1));
  if (bound > 0x1p56) refuse("has the shape " + to_string(tensor.shape));
  const auto* type = std::ranges::find(tensor_types, number, &TensorType::number);
  if (type == tensor_types.end()) {
    tensor.type = "number " + std::to_string(number);
    return entry;
  }
  tensor.type = type->name;
  if ((rank == 0 ? 1 : tensor.shape.back()) % type->values != 0)
    refuse("has the shape " + to_string(tensor.shape) + ", whose rows are not whole blocks of " +
           tensor.type);
  entry.bytes = volume(tensor.shape) / type->values * type->bytes;
  return entry;
}

/// The factors of an NVFP4 tensor, one for it or one for each expert, lie in a tensor beside it.
const StoredTensor* factors_of(const ModelState& model, const StoredTensor& values) {
  constexpr std::string_view suffix = ".weight";
  if (values.type != "NVFP4" || !values.name.ends_with(suffix)) return nullptr;
  return model.find(values.name.substr(0, values.name.size() - suffix.size()) + ".scale");
}

WeightTensor load_nvfp4(const ModelState& model, const Device& device, const StoredTensor& values,
                        const StoredTensor& stored_factors) {
  const std::vector<f32> factors = elements_of<f32>(stored_factors.bytes);
  const bool has_one = factors.size() == 1;
  if (stored_factors.type != "F32" ||
      (!has_one && (values.shape.size() != 3 || factors.size() != values.shape[0]))) {
    model.refuse("is damaged: " + in_quotes(stored_factors.name) +
                 " is not one F32 for its tensor, or for each expert");
  }
  const std::size_t groups = volume(values.shape) / 16;
  const auto scale_byte = [&](std::size_t group) {
    return values.bytes[group / 4 * 36 + group % 4];
  };
  // GGUF reads 0xFF as 480, which `e4m3` does not hold.
  bool is_narrow = has_one;
  for (std::size_t group = 0; group < groups && is_narrow; ++group)
    is_narrow = scale_byte(group) != 0xFF;
  QuantizedBytes bytes{std::vector<u8>(8 * groups), std::vector<u8>((is_narrow ? 1 : 4) * groups)};
  for (std::size_t group = 0; group < groups; ++group) {
    // Byte `j` of a group has the values `j` and `j + 8`.
    const Bytes nibbles = values.bytes.subspan(group / 4 * 36 + 4 + group % 4 * 8, 8);
    for (std::size_t j = 0; j < 4; ++j) {
      const u32 even = nibbles[2 * j];
      const u32 odd = nibbles[2 * j + 1];
      bytes.values[8 * group + j] = static_cast<u8>((even & 15U) | odd << 4U);
      bytes.values[8 * group + j + 4] = static_cast<u8>(even >> 4U | (odd & 0xF0U));
    }
    const u8 code = scale_byte(group) == 0x7F ? 0 : scale_byte(group) % 128;
    if (is_narrow) {
      bytes.scales[group] = code;
    } else {
      const f32 scale = factors[group / (groups / factors.size())] *
                        (code == 0x7F ? 480 : static_cast<f32>(e4m3::from_bits(code)));
      std::memcpy(&bytes.scales[4 * group], &scale, sizeof scale);
    }
  }
  release_pages(values.bytes);
  if (is_narrow) bytes.global = elements_of<u8>(stored_factors.bytes);
  return QuantizedTensor::upload(device, bytes, values.shape,
                                 is_narrow ? QuantScheme::nvfp4()
                                           : QuantScheme::mxfp4().per_block({16}, ScaleType::f32));
}

} // namespace

void read_gguf(const MappedFile& file, ModelState& model) {
  // Each part of a split file has an alignment of its own.
  const auto earlier = model.metadata.entries.extract("general.alignment");
  Reader reader(file, model.metadata);
  if (text_of(reader.take(4, 1)) != "GGUF") reader.refuse("is not a GGUF file");
  const auto version = reader.next<u32>();
  if (version != 0 && version % 0x1000000 == 0)
    reader.refuse("is big-endian; convert it to little-endian");
  if (version != 2 && version != 3)
    reader.refuse("is GGUF version " + std::to_string(version) + ", and only 2 and 3 can be read");
  const auto tensors = reader.next<u64>();
  const auto keys = reader.next<u64>();
  reader.expect(tensors, 24);
  reader.expect(keys, 13);
  for (u64 i = 0; i < keys; ++i) {
    const std::string key = reader.text();
    reader.read_value(key, reader.next<u32>(), 0);
  }
  const i64* given = find_value<i64>(model.metadata.entries, "general.alignment");
  const u64 alignment = given != nullptr ? static_cast<u64>(*given) : 32;
  if (!std::has_single_bit(alignment) || alignment > UINT32_MAX)
    reader.refuse("is damaged: its alignment is not a power of 2");
  if (earlier) model.metadata.entries[earlier.key()] = earlier.mapped();

  model.metadata.charge(file.path, tensors, 2 * sizeof(Entry));
  std::vector<Entry> entries;
  while (entries.size() < tensors) entries.push_back(read_entry(reader));
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::tuple(entry.offset, entry.bytes, std::string_view(entry.tensor.name));
  });
  const Bytes data = file.bytes.subspan(
      std::min(divide_up(reader.position(), alignment) * alignment, file.bytes.size()));
  u64 end = 0;
  for (auto& [tensor, offset, bytes] : entries) {
    if (offset % alignment != 0 || offset < end) {
      reader.refuse("is damaged: " + in_quotes(tensor.name) +
                    (offset < end ? " overlaps the tensor before it" : " is not aligned"));
    }
    if (offset > data.size() || bytes > data.size() - offset) {
      reader.refuse("is truncated: " + in_quotes(tensor.name) + " has " + std::to_string(bytes) +
                    " bytes from byte " + std::to_string(offset) + " of the data, which has " +
                    std::to_string(data.size()));
    }
    tensor.bytes = data.subspan(offset, bytes);
    end = offset + bytes;
    model.add(file.path, std::move(tensor));
  }
}

WeightNames name_gguf_weights(const ModelState& model) {
  WeightNames names;
  for (const StoredTensor& tensor : model.tensors) {
    const bool holds_integers = element_of(tensor.type) && !is_dense(tensor);
    names.push_back(holds_integers ? std::nullopt : std::optional(tensor.name));
  }
  for (const StoredTensor& tensor : model.tensors)
    if (const StoredTensor* factors = factors_of(model, tensor))
      names[model.numbers.at(factors->name)].reset();
  return names;
}

WeightTensor load_gguf(const ModelState& model, const Device& device, const StoredTensor& values) {
  if (is_dense(values)) return load_dense(device, values);
  if (const StoredTensor* factors = factors_of(model, values))
    return load_nvfp4(model, device, values, *factors);
  std::string known;
  for (const auto& [name, type] : gguf_types()) {
    if (name == values.type) return {upload_mapped(device, values.bytes), values.shape, type};
    known += (known.empty() ? "" : ", ") + name;
  }
  model.refuse("has " + in_quotes(values.name) + " of type " + values.type +
               ", which cannot be loaded; the quantized types that can are " + known);
}

} // namespace cube::detail
