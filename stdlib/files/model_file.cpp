#include "stdlib/files/model_state.hpp"

namespace cube {

using namespace detail;

namespace {

/// So that a file cannot steer the terminal. UTF-8 has control characters from C2 80 to C2 9F too.
std::string printable(std::string text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<u8>(text[i]);
    if (byte == 0xC2 && static_cast<u8>(text[i + 1]) / 32 == 4) text.replace(i, 2, "?");
    if (byte < 0x20 || byte == 0x7F) text[i] = '?';
  }
  return text;
}

/// Suggests the key of `map` that shares the most with the two ends of `name`, if that is over
/// half.
template <class Map>
std::string nearest_in(const Map& map, std::string_view name) {
  const std::string* best = nullptr;
  std::pair<std::size_t, std::size_t> most(name.size() / 2, SIZE_MAX);
  for (const auto& entry : map) {
    const std::string& key = entry.first;
    const auto front = std::ranges::mismatch(name, key).in1 - name.begin();
    const auto back =
        std::mismatch(name.rbegin(), name.rend(), key.rbegin(), key.rend()).first - name.rbegin();
    const std::pair score(
        std::min({static_cast<std::size_t>(front + back), name.size(), key.size()}),
        SIZE_MAX - key.size());
    if (score > most) std::tie(best, most) = std::pair(&key, score);
  }
  return best == nullptr ? "" : "; did you mean " + in_quotes(*best) + '?';
}

template <class T>
const T& value_at(const ModelState& model, std::string_view key, const char* kind) {
  const Metadata& all = model.metadata.entries;
  if (const T* value = find_value<T>(all, key)) return *value;
  if (const auto found = all.find(key); found != all.end()) {
    constexpr std::array kinds{"a bool", "an integer", "a float", "a text", "a list"};
    model.refuse("has metadata " + in_quotes(key) + " that is " +
                 kinds.at(std::min(found->second.index(), kinds.size() - 1)) + ", not " + kind);
  }
  model.refuse("has no metadata " + in_quotes(key) +
               (model.lacks_config ? ", and no config.json beside its tensors" : "") +
               nearest_in(all, key));
}

} // namespace

FileError::FileError(const Path& path, const std::string& cause)
    : Error(printable((path.empty() ? "an empty path" : path.native()) + ' ' + cause)) {}

std::string detail::in_quotes(std::string_view text) {
  constexpr std::size_t longest = 200;
  return '"' + printable(std::string(text.substr(0, longest))) +
         (text.size() > longest ? "...\"" : "\"");
}

void MetadataBuilder::charge(const Path& path, std::size_t count, std::size_t bytes_each) {
  if (count > left_ / bytes_each) throw FileError(path, "has more than 512 MiB of metadata");
  left_ -= count * bytes_each;
}

void MetadataBuilder::add(const Path& path, const std::string& key, MetadataValue value) {
  charge(path, 1, key.size() + 2 * sizeof(Metadata::value_type));
  entries.emplace(key, std::move(value));
}

void ModelState::add(const Path& file, StoredTensor tensor) {
  if (!numbers.emplace(tensor.name, tensors.size()).second)
    throw FileError(file, "is damaged: the model has two tensors " + in_quotes(tensor.name));
  tensors.push_back(std::move(tensor));
}

const StoredTensor* ModelState::find(std::string_view name) const {
  const auto found = numbers.find(name);
  return found == numbers.end() ? nullptr : &tensors[found->second];
}

const StoredTensor& ModelState::at(std::string_view name) const {
  if (const StoredTensor* tensor = find(name)) return *tensor;
  refuse("has no tensor " + in_quotes(name) + nearest_in(numbers, name));
}

WeightTensor detail::load_dense(const Device& device, const StoredTensor& tensor) {
  const Buffer<u8> bytes = upload_mapped(device, tensor.bytes);
  return dispatch<f16, bf16, f32, f64>(
      element_of(tensor.type).value_or(DType::u8), [&]<class F>(F /*zero*/) {
        return WeightTensor(TensorBuffer<F>(bytes.as<F>(), tensor.shape));
      });
}

ModelFile::ModelFile(const Path& path) {
  ModelState model = open_model(path);
  const WeightNames names = model.format == ModelFormat::gguf    ? name_gguf_weights(model)
                            : model.format == ModelFormat::saved ? name_saved_weights(model)
                                                                 : name_checkpoint_weights(model);
  for (std::size_t number = 0; number < names.size(); ++number) {
    const std::optional<std::string>& name = names[number];
    if (!name) continue;
    if (!model.weights.emplace(*name, number).second)
      model.refuse("has two tensors that stand for " + in_quotes(*name));
    model.weight_names.push_back(*name);
  }
  state_ = std::make_shared<ModelState>(std::move(model));
}

const std::vector<std::string>& ModelFile::weight_names() const& { return state_->weight_names; }
bool ModelFile::has_weights(std::string_view name) const { return state_->weights.contains(name); }

WeightTensor ModelFile::load(const Device& device, std::string_view name) const {
  const ModelState& model = *state_;
  const auto found = model.weights.find(name);
  if (found == model.weights.end()) {
    const StoredTensor* stored = model.find(name);
    if (stored == nullptr)
      model.refuse("has no weights " + in_quotes(name) + nearest_in(model.weights, name));
    model.refuse("has " + in_quotes(name) + " of type " + stored->type +
                 ", which is not among its weight_names(); take it with read()");
  }
  const StoredTensor& values = model.tensors[found->second];
  if (model.format == ModelFormat::gguf) return load_gguf(model, device, values);
  return model.format == ModelFormat::saved ? load_saved(model, device, values)
                                            : load_checkpoint(model, device, values);
}

const std::vector<StoredTensor>& ModelFile::tensors() const& { return state_->tensors; }
const StoredTensor& ModelFile::tensor(std::string_view name) const& { return state_->at(name); }

Bytes ModelFile::bytes_between(std::string_view name, DType type, std::size_t begin,
                               std::size_t end) const {
  const StoredTensor& stored = tensor(name);
  if (element_of(stored.type) != type && (stored.type != "BOOL" || type != DType::u8)) {
    state_->refuse("has " + in_quotes(name) + " of type " + stored.type + ", not " +
                   std::string(name_of(type)));
  }
  const std::size_t size = stored.bytes.size() / size_of(type);
  if (end == SIZE_MAX) end = size;
  if (begin > end || end > size) {
    state_->refuse("has " + std::to_string(size) + " elements in " + in_quotes(name) +
                   ", not those from " + std::to_string(begin) + " up to " + std::to_string(end));
  }
  return stored.bytes.subspan(begin * size_of(type), (end - begin) * size_of(type));
}

void ModelFile::copy_out(Bytes bytes, void* to) {
  std::ranges::copy(bytes, static_cast<u8*>(to));
  release_pages(bytes);
}

const Metadata& ModelFile::metadata() const& { return state_->metadata.entries; }

i64 ModelFile::integer(std::string_view key) const {
  return value_at<i64>(*state_, key, "an integer");
}

f64 ModelFile::number(std::string_view key) const {
  if (const i64* whole = find_value<i64>(metadata(), key)) return static_cast<f64>(*whole);
  return value_at<f64>(*state_, key, "a number");
}

bool ModelFile::flag(std::string_view key) const { return value_at<bool>(*state_, key, "a bool"); }

std::string ModelFile::text(std::string_view key) const {
  return value_at<std::string>(*state_, key, "a text");
}

} // namespace cube
