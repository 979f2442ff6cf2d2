// The files of `save_weights`; docs/models.md has the format.

#include "stdlib/files/model_state.hpp"
#include "stdlib/quant/weight_state.hpp"

#include <cstdio>
#include <random>
#include <unistd.h>

namespace cube {

using namespace detail;

namespace {

namespace fs = std::filesystem;

constexpr const char* version_key = "cube.version";
constexpr const char* values_key = "cube.metadata";
constexpr std::string_view description_prefix = "cube.weights.";
/// What follows a tensor's name for each of `WeightState::buffers`, and then for its order.
constexpr std::array suffixes{"", ":scales", ":global", ":zero_points", ":column_order"};

// By the numbers of the enumerators.
constexpr std::array value_names{"q8f", "q8s", "q4f", "q4s", "q2f", "q2s", "e5m2", "e4m3", "e2m1"};
constexpr std::array store_names{"packed_u32", "native", "packed_native"};
constexpr std::array mode_names{"symmetric", "lookup", "affine"};
constexpr std::array scale_names{"f32", "f16", "bf16", "ue4m3", "ue8m0"};

std::vector<i64> integers_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

void describe(const QuantScheme& scheme, Metadata& description) {
  const auto name = [&](const char* key, const auto& names, auto choice) {
    description[key] = std::string(names.at(static_cast<std::size_t>(choice)));
  };
  name("value", value_names, scheme.value());
  name("store", store_names, scheme.store());
  name("mode", mode_names, scheme.mode());
  description["packed_axis"] = i64{scheme.packed_axis()};
  if (!scheme.table().empty())
    description["table"] = std::vector<f64>(scheme.table().begin(), scheme.table().end());
  if (!scheme.block().empty()) {
    description["block"] = integers_of(scheme.block());
    name("block_scale", scale_names, scheme.scale_type());
  }
  const ScaleType whole = scheme.global_type().value_or(scheme.scale_type());
  if (scheme == scheme.per_tensor(whole)) name("tensor_scale", scale_names, whole);
}

/// Reads what `describe` wrote.
class Description {
public:
  Description(const Path& path, const std::string& text) { add_json(parts_, path, text); }

  [[nodiscard]] bool has(const char* key) const { return parts_.entries.contains(key); }

  template <class T>
  [[nodiscard]] const T& get(const char* key) const {
    if (const T* value = find_value<T>(parts_.entries, key)) return *value;
    throw Error(std::string("it has no valid ") + key);
  }

  [[nodiscard]] Shape shape(const char* key) const {
    const auto& extents = get<std::vector<i64>>(key);
    return {extents.begin(), extents.end()};
  }

  [[nodiscard]] QuantScheme scheme() const {
    const auto axis =
        static_cast<u32>(std::min<u64>(static_cast<u64>(get<i64>("packed_axis")), UINT32_MAX));
    QuantScheme scheme = QuantScheme{}
                             .with_value(choice<QuantValue>("value", value_names))
                             .with_store(choice<QuantStore>("store", store_names), axis)
                             .with_mode(choice<QuantMode>("mode", mode_names));
    if (has("table")) {
      const auto& table = get<std::vector<f64>>("table");
      scheme = scheme.with_table({table.begin(), table.end()});
    }
    if (has("block"))
      scheme = scheme.per_block(shape("block"), choice<ScaleType>("block_scale", scale_names));
    if (has("tensor_scale"))
      scheme = scheme.per_tensor(choice<ScaleType>("tensor_scale", scale_names));
    return scheme;
  }

private:
  template <class Enum>
  [[nodiscard]] Enum choice(const char* key, std::span<const char* const> names) const {
    const auto found = std::find(names.begin(), names.end(), get<std::string>(key));
    if (found == names.end()) throw Error(std::string("it has no valid ") + key);
    return static_cast<Enum>(found - names.begin());
  }

  MetadataBuilder parts_;
};

/// A file that takes its place only when it is whole.
class Draft {
public:
  explicit Draft(const Path& path)
      : path_(path), draft_(Path(path).replace_filename(
                         ".cube-" + std::to_string(std::random_device()()) + ".part")) {
    std::error_code problem;
    const fs::file_status old = fs::status(path, problem);
    if (fs::exists(old) && !fs::is_regular_file(old))
      throw FileError(path, "cannot be written: it is not a regular file");
    file_ = std::fopen(draft_.c_str(), "wbxe");
    check(file_ != nullptr);
    if (fs::exists(old)) fs::permissions(draft_, old.permissions(), problem);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::fclose(file_);
    std::remove(draft_.c_str());
  }

  void write(std::string_view bytes) const {
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
  }
  void finish() const {
    check(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0 &&
          std::rename(draft_.c_str(), path_.c_str()) == 0);
  }

private:
  void check(bool succeeded) const {
    if (!succeeded)
      throw FileError(path_, "cannot be written: " + std::generic_category().message(errno));
  }

  Path path_;
  Path draft_;
  std::FILE* file_ = nullptr;
};

using StoredParts = std::vector<std::pair<StoredTensor, Buffer<u8>>>;

/// Adds a tensor's parts. Gives its description, which is empty if it needs none.
Metadata add_parts(const std::string& name, const WeightState& state, StoredParts& parts) {
  Metadata description;
  if (state.order) {
    description["reordered"] = true;
    parts.push_back(
        {{name + suffixes.back(), "U32", {state.shape.back()}, {}}, state.order->columns.as<u8>()});
  }
  if (const auto* dense = std::get_if<Floats>(&state.stored)) {
    parts.push_back({{name, stored_name_of(dense->type), state.shape, {}}, dense->bytes});
    return description;
  }
  description["shape"] = integers_of(state.shape);
  if (const auto* quantized = std::get_if<QuantizedTensor>(&state.stored)) {
    describe(quantized->scheme(), description);
  } else if (const auto* entry = gguf_entry_of(std::get<BlockSource>(state.stored).format)) {
    description["gguf"] = entry->first;
  } else {
    throw Error("save_weights cannot store the decode function of " + in_quotes(name) +
                "; keep the bytes of your own BlockFormat yourself");
  }
  const std::vector<Buffer<u8>> buffers = state.buffers();
  for (std::size_t i = 0; i < buffers.size(); ++i)
    parts.push_back({{name + suffixes.at(i), "U8", {buffers[i].size()}, {}}, buffers[i]});
  return description;
}

const std::string* description_of(const ModelState& model, const std::string& name) {
  const auto found = model.descriptions.find(name);
  return found == model.descriptions.end() ? nullptr : &found->second;
}

} // namespace

void save_weights(const Path& path, const std::map<std::string, WeightTensor>& weights,
                  const Metadata& metadata) {
  if (path.extension() == ".gguf")
    throw FileError(path, "is the name of a GGUF file, and save_weights writes .safetensors");
  if (!starting_with(metadata, "cube.").empty())
    throw Error("save_weights keeps the metadata keys that start with \"cube.\" for itself");
  std::map<std::string, std::string> all{{version_key, std::to_string(weights_file_version)}};
  // The format's own metadata are texts.
  Metadata others;
  for (const auto& [key, value] : metadata) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      all.emplace(key, *text);
    } else {
      others.emplace(key, value);
    }
  }
  if (!others.empty()) all.emplace(values_key, json_of(others));
  StoredParts parts;
  for (const auto& [name, tensor] : weights) {
    const Metadata description = add_parts(name, state_of(tensor), parts);
    if (!description.empty()) all[std::string(description_prefix) + name] = json_of(description);
  }
  // The format has no padding, so wider elements come first to be aligned.
  std::vector<StoredTensor> tensors;
  std::vector<Buffer<u8>> buffers;
  for (const std::size_t bytes : {8U, 4U, 2U, 1U}) {
    for (const auto& [tensor, buffer] : parts) {
      if (size_of(element_of(tensor.type).value_or(DType::u8)) != bytes) continue;
      tensors.push_back(tensor);
      buffers.push_back(buffer);
    }
  }
  const std::string header = safetensors_header(tensors, all);

  const Draft draft(path);
  draft.write(header);
  constexpr std::size_t piece = std::size_t{1} << 24U;
  for (const Buffer<u8>& buffer : buffers)
    for (std::size_t first = 0; first < buffer.size(); first += piece)
      draft.write(text_of(buffer.slice(first, std::min(first + piece, buffer.size())).read()));
  draft.finish();
}

void detail::recognize_saved(ModelState& model) {
  Metadata& all = model.metadata.entries;
  if (!all.contains(version_key)) return;
  model.format = ModelFormat::saved;
  std::map<std::string, std::string> own;
  const auto entries = starting_with(all, "cube.");
  for (const auto& [key, value] : entries)
    if (const auto* text = std::get_if<std::string>(&value)) own.emplace(key, *text);
  all.erase(entries.begin(), entries.end());
  if (own[version_key] != std::to_string(weights_file_version)) {
    model.refuse("has weights of version " + in_quotes(own[version_key]) +
                 ", which needs a later release of cube");
  }
  if (own.contains(values_key)) add_json(model.metadata, model.path, own[values_key]);
  for (const auto& [key, text] : starting_with(own, std::string(description_prefix)))
    model.descriptions.emplace(key.substr(description_prefix.size()), text);
}

WeightNames detail::name_saved_weights(const ModelState& model) {
  WeightNames names;
  for (const StoredTensor& tensor : model.tensors) {
    const bool is_whole = is_dense(tensor) || description_of(model, tensor.name) != nullptr;
    names.push_back(is_whole ? std::optional(tensor.name) : std::nullopt);
  }
  return names;
}

WeightTensor detail::load_saved(const ModelState& model, const Device& device,
                                const StoredTensor& values) {
  const std::string* text = description_of(model, values.name);
  if (text == nullptr) return load_dense(device, values);
  // A device that has no memory left says so itself; all that follows is the file's fault.
  std::vector<Buffer<u8>> buffers;
  std::optional<WeightTensor> tensor;
  if (is_dense(values)) tensor = load_dense(device, values);
  for (std::size_t i = 0; !tensor && i + 1 < suffixes.size(); ++i) {
    const StoredTensor* stored = model.find(values.name + suffixes.at(i));
    const bool is_part = stored != nullptr && stored->type == "U8";
    buffers.push_back(upload_mapped(device, is_part ? stored->bytes : Bytes()));
  }
  try {
    const Description description(model.path, *text);
    if (!tensor && description.has("gguf")) {
      const std::map types(gguf_types().begin(), gguf_types().end());
      const auto type = types.find(description.get<std::string>("gguf"));
      if (type == types.end()) throw Error("it has no valid gguf");
      tensor.emplace(buffers[0], description.shape("shape"), type->second);
    } else if (!tensor) {
      tensor = QuantizedTensor(device, {buffers[0], buffers[1], buffers[2], buffers[3]},
                               description.shape("shape"), description.scheme());
    }
    if (!description.has("reordered")) return *tensor;
    return tensor->with_column_order(
        device, elements_of<u32>(model.at(values.name + suffixes.back()).bytes));
  } catch (const Error& error) {
    model.refuse("is damaged: the description of " + in_quotes(values.name) +
                 " does not hold: " + error.what());
  }
}

} // namespace cube
