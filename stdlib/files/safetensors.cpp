// Safetensors, and the JSON in and beside them. A file is eight bytes that give the length of a
// JSON header, the header, and the data.

#include "stdlib/files/model_state.hpp"

#include <nlohmann/json.hpp>

namespace cube::detail {
namespace {

using nlohmann::json;

/// The format's own limit for a header.
constexpr std::size_t longest_json = 100'000'000;

struct StoredType {
  std::string_view name;
  u32 bits;
  std::optional<DType> element = {};
};

// clang-format off
constexpr auto stored_types = std::to_array<StoredType>({
    {"F16", 16, DType::f16}, {"BF16", 16, DType::bf16}, {"F32", 32, DType::f32},
    {"F64", 64, DType::f64}, {"I8", 8, DType::i8}, {"I16", 16, DType::i16}, {"I32", 32, DType::i32},
    {"I64", 64, DType::i64}, {"U8", 8, DType::u8}, {"U16", 16, DType::u16}, {"U32", 32, DType::u32},
    {"U64", 64, DType::u64}, {"F8_E4M3", 8, DType::e4m3}, {"F8_E5M2", 8, DType::e5m2},
    {"F8_E8M0", 8, DType::ue8m0}, {"BOOL", 8, DType::boolean}, {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8}, {"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"C64", 64}});
// clang-format on

const StoredType* type_named(std::string_view name) {
  const auto* found = std::ranges::find(stored_types, name, &StoredType::name);
  return found == stored_types.end() ? nullptr : found;
}

/// What to add for a file that starts as another known one does.
std::string hint_for(std::string_view start) {
  if (start.starts_with("PK") || start.starts_with("\x80\x02"))
    return "; it looks like a zip archive or a PyTorch checkpoint";
  if (start.starts_with("version "))
    return "; it looks like a Git LFS pointer, so fetch the real file";
  if (start.starts_with("<!") || start.starts_with("<html"))
    return "; it looks like a web page, so fetch the real file";
  if (start.starts_with("tjgg") || start.starts_with("lmgg"))
    return "; it looks like GGML, so convert it to GGUF";
  return "";
}

/// Python writes `Infinity` and `NaN`, which are not JSON. They become what Transformers writes in
/// their place.
std::string with_floats_wrapped(std::string_view text) {
  std::string result;
  bool is_in_string = false;
  for (std::size_t length = 1; !text.empty(); text.remove_prefix(length)) {
    length = is_in_string && text[0] == '\\' && text.size() > 1 ? 2 : 1;
    is_in_string ^= text[0] == '"';
    bool wraps = false;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"})
      if (!is_in_string && text.starts_with(word))
        std::tie(length, wraps) = std::pair(word.size(), true);
    result.append(wraps ? R"({"__float__":")" : "")
        .append(text.substr(0, length))
        .append(wraps ? "\"}" : "");
  }
  return result;
}

std::optional<f64> number_in(const json& value) {
  if (value.is_number()) return value.get<f64>();
  const auto word = value.find("__float__");
  if (word == value.end()) return std::nullopt;
  return *word == "NaN" ? NAN : *word == "Infinity" ? INFINITY : -INFINITY;
}

bool is_i64(const json& value) {
  return value.is_number_integer() &&
         (!value.is_number_unsigned() || value.get<u64>() <= INT64_MAX);
}

/// None for what is flattened further.
std::optional<MetadataValue> leaf_of(const json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (is_i64(value)) return value.get<i64>();
  if (const std::optional<f64> number = number_in(value)) return *number;
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return std::nullopt;
  if (std::all_of(value.begin(), value.end(), is_i64)) return value.get<std::vector<i64>>();
  if (std::all_of(value.begin(), value.end(), std::mem_fn(&json::is_string)))
    return value.get<std::vector<std::string>>();
  std::vector<f64> numbers;
  for (const json& item : value) {
    const std::optional<f64> number = number_in(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

void add_members(MetadataBuilder& metadata, const Path& path, const json& parent,
                 const std::string& prefix, u32 depth) {
  if (depth == deepest_metadata) throw FileError(path, "has JSON that is nested over 32 deep");
  for (const auto& [name, value] : parent.items()) {
    const std::string key = prefix + name;
    metadata.charge(path, key.size(), 1);
    if (std::optional<MetadataValue> leaf = leaf_of(value)) {
      metadata.add(path, key, std::move(*leaf));
    } else if (!value.is_null()) {
      add_members(metadata, path, value, key + '.', depth + 1);
    }
  }
}

json object_in(const Path& path, std::string_view text, const std::string& what) {
  try {
    json object = json::parse(text);
    if (object.is_object()) return object;
  } catch (const json::parse_error& error) {
    throw FileError(path, "is damaged: " + what + " is not valid JSON at byte " +
                              std::to_string(error.byte));
  } catch (const json::out_of_range&) {
    throw FileError(path, "is damaged: " + what + " has a number that is too large");
  }
  throw FileError(path, "is damaged: " + what + " is not a JSON object");
}

bool is_size_list(const json& tensor, const char* key) {
  const auto list = tensor.find(key);
  return list != tensor.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(), std::mem_fn(&json::is_number_unsigned));
}

bool is_tensor(const json& value) {
  return value.contains("dtype") && value["dtype"].is_string() && is_size_list(value, "shape") &&
         is_size_list(value, "data_offsets") && value["data_offsets"].size() == 2 &&
         value["data_offsets"][0].get<u64>() <= value["data_offsets"][1].get<u64>();
}

StoredTensor tensor_in(const Path& path, const std::string& name, const json& entry, Bytes data) {
  if (!is_tensor(entry)) {
    throw FileError(path, "is damaged: " + in_quotes(name) +
                              " lacks a valid dtype, shape or data_offsets");
  }
  const std::size_t begin = entry["data_offsets"][0];
  const std::size_t end = entry["data_offsets"][1];
  if (end > data.size()) {
    throw FileError(path, "is truncated: " + in_quotes(name) + " ends at byte " +
                              std::to_string(end) + " of the data, which has " +
                              std::to_string(data.size()));
  }
  StoredTensor tensor{name, entry["dtype"], entry["shape"], data.subspan(begin, end - begin)};
  // A type that a later version of the format adds must not keep the others from being read.
  const StoredType* type = type_named(tensor.type);
  if (type == nullptr) return tensor;
  f64 bits = type->bits;
  for (const std::size_t extent : tensor.shape) bits *= static_cast<f64>(extent);
  if (bits != 8 * static_cast<f64>(end - begin)) {
    throw FileError(path, "is damaged: the shape of " + in_quotes(name) + " does not match its " +
                              std::to_string(end - begin) + " bytes");
  }
  return tensor;
}

template <class T>
json as_json(const T& value) {
  if constexpr (std::is_same_v<T, std::vector<f64>>) {
    json list = json::array();
    for (const f64 number : value) list.push_back(as_json(number));
    return list;
  } else if constexpr (std::is_same_v<T, f64>) {
    if (std::isfinite(value)) return value;
    return {{"__float__", std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"}};
  } else {
    return value;
  }
}

std::string dumped(const json& value) {
  try {
    return value.dump();
  } catch (const json::type_error&) {
    throw Error("the names and the metadata of a safetensors file must be UTF-8");
  }
}

} // namespace

std::optional<DType> element_of(std::string_view type) {
  const StoredType* found = type_named(type);
  return found == nullptr ? std::nullopt : found->element;
}

std::string stored_name_of(DType type) {
  return std::string(
      std::ranges::find(stored_types, std::optional(type), &StoredType::element)->name);
}

void add_json(MetadataBuilder& metadata, const Path& path, std::string_view text,
              const std::string& prefix) {
  if (text.size() > longest_json) throw FileError(path, "has more than 100 MB of JSON");
  if (const std::string hint = hint_for(text); !hint.empty())
    throw FileError(path, "is not JSON" + hint);
  add_members(metadata, path, object_in(path, with_floats_wrapped(text), "its text"), prefix, 0);
}

std::string json_of(const Metadata& flat) {
  json object = json::object();
  for (const auto& [key, value] : flat)
    object[key] = std::visit([](const auto& any) { return as_json(any); }, value);
  return dumped(object);
}

void read_safetensors(const MappedFile& file, ModelState& model) {
  const auto refuse = [&](const std::string& cause) { throw FileError(file.path, cause); };
  const std::size_t size = file.bytes.size();
  const std::string unknown = "is neither GGUF nor safetensors";
  if (size <= sizeof(u64)) refuse(unknown + ": it has only " + std::to_string(size) + " bytes");
  const u64 length = elements_of<u64>(file.bytes.first(sizeof(u64)))[0];
  if (length == 0 || length > longest_json) refuse(unknown + hint_for(text_of(file.bytes)));
  if (sizeof length + length > size) {
    refuse("is truncated: its header needs " + std::to_string(sizeof length + length) +
           " bytes, and it has " + std::to_string(size));
  }
  const Bytes data = file.bytes.subspan(sizeof length + length);
  const json header =
      object_in(file.path, text_of(file.bytes.subspan(sizeof length, length)), "its header");

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      tensors.push_back(tensor_in(file.path, name, entry, data));
    } else if (entry.is_object()) {
      add_members(model.metadata, file.path, entry, "", 0);
    }
  }
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) {
    return std::tuple(tensor.bytes.data(), tensor.bytes.size(), std::string_view(tensor.name));
  });
  Bytes rest = data;
  for (StoredTensor& tensor : tensors) {
    if (tensor.bytes.data() != rest.data()) {
      refuse("is damaged: " + in_quotes(tensor.name) +
             (tensor.bytes.data() < rest.data() ? " overlaps the tensor before it"
                                                : " follows bytes that belong to no tensor"));
    }
    rest = rest.subspan(tensor.bytes.size());
    model.add(file.path, std::move(tensor));
  }
  if (!rest.empty())
    refuse("is damaged: its last " + std::to_string(rest.size()) + " bytes belong to no tensor");
}

std::string safetensors_header(const std::vector<StoredTensor>& tensors,
                               const std::map<std::string, std::string>& metadata) {
  json header = {{"__metadata__", metadata}};
  std::size_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (header.contains(tensor.name))
      throw Error("the name " + in_quotes(tensor.name) + " is taken");
    const std::size_t begin = end;
    end += volume(tensor.shape) * (type_named(tensor.type)->bits / 8);
    header[tensor.name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text = dumped(header);
  text.resize(divide_up(text.size(), 8) * 8, ' ');
  if (text.size() > longest_json) throw Error("a safetensors header has at most 100 MB");
  const auto length = std::bit_cast<std::array<char, 8>>(u64{text.size()});
  return text.insert(0, length.data(), length.size());
}

} // namespace cube::detail
