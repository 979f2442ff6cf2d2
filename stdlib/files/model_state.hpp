#pragma once

// What the readers of a model's files share.

#include "stdlib/shapes.hpp"

#include <cube/stdlib/model_file.hpp>

#include <cstring>

namespace cube::detail {

using Path = std::filesystem::path;
using Bytes = std::span<const u8>;

/// A file does not hold what was expected.
class FileError : public Error {
public:
  /// The message is the path and the cause, without control characters.
  FileError(const Path& path, const std::string& cause);
};

/// A file's own text in a message, in quotes and of a bounded length.
std::string in_quotes(std::string_view text);

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; // NOLINT(*-reinterpret-cast)
}

/// The whole elements in bytes of any alignment.
template <class T>
std::vector<T> elements_of(Bytes bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

/// A regular file, read-only in memory.
class MappedFile {
public:
  explicit MappedFile(const Path& file);

  Path path;
  Bytes bytes;

private:
  std::shared_ptr<void> mapping_;
};

/// Takes the pages of mapped bytes out of the process until they are read again.
void release_pages(Bytes mapped);

/// Copies mapped bytes, and releases their pages.
Buffer<u8> upload_mapped(const Device& device, Bytes mapped);

/// Builds `Metadata`, and refuses a file that would make it too large.
class MetadataBuilder {
public:
  /// Counts memory that is about to be used.
  void charge(const Path& path, std::size_t count, std::size_t bytes_each);
  /// The first value of a key stays.
  void add(const Path& path, const std::string& key, MetadataValue value);

  Metadata entries;

private:
  std::size_t left_ = std::size_t{1} << 29U;
};

inline constexpr u32 deepest_metadata = 32;

/// Adds what a JSON object holds, with `prefix` before each key. Nulls are left out.
void add_json(MetadataBuilder& metadata, const Path& path, std::string_view text,
              const std::string& prefix = "");
/// One object. Throws if a text is not UTF-8.
std::string json_of(const Metadata& flat);

/// Null if the key is missing or holds another kind of value.
template <class T>
const T* find_value(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? nullptr : std::get_if<T>(&found->second);
}

/// The entries of a map whose keys start with `prefix`.
template <class Map>
auto starting_with(const Map& map, const std::string& prefix) {
  const auto first = map.lower_bound(prefix);
  auto last = first;
  while (last != map.end() && last->first.starts_with(prefix)) ++last;
  return std::ranges::subrange(first, last);
}

enum class ModelFormat : u8 { gguf, safetensors, saved };

struct ModelState {
  [[noreturn]] void refuse(const std::string& cause) const { throw FileError(path, cause); }
  /// Throws if the name is taken.
  void add(const Path& file, StoredTensor tensor);
  /// Null if there is none.
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;

  Path path;
  ModelFormat format = ModelFormat::safetensors;
  std::vector<MappedFile> files;
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::size_t, std::less<>> numbers;
  MetadataBuilder metadata;
  /// What the keys of a checkpoint's quantization start with; empty if there are none.
  std::string quantization;
  bool lacks_config = false;
  /// For a file of `save_weights`, the descriptions of its weights by their names.
  std::map<std::string, std::string> descriptions;
  std::vector<std::string> weight_names;
  /// For each of those, the number of the tensor that holds its values.
  std::map<std::string, std::size_t, std::less<>> weights;
};

/// Maps and reads all the files that `path` stands for.
ModelState open_model(const Path& path);

// Each adds one file's tensors and metadata.
void read_gguf(const MappedFile& file, ModelState& model);
void read_safetensors(const MappedFile& file, ModelState& model);

/// The element type of a stored tensor's `type`, if it has one.
std::optional<DType> element_of(std::string_view type);
std::string stored_name_of(DType type);

inline bool is_dense(const StoredTensor& tensor) {
  const std::optional<DType> type = element_of(tensor.type);
  return type && is_real(*type);
}

/// The length and the header of a safetensors file whose data are `tensors` in order. Their
/// `bytes` are not looked at.
std::string safetensors_header(const std::vector<StoredTensor>& tensors,
                               const std::map<std::string, std::string>& metadata);

/// A tensor that `is_dense`.
WeightTensor load_dense(const Device& device, const StoredTensor& tensor);

// For each format: the name under which `load` takes each stored tensor, or none; and the loader.
using WeightNames = std::vector<std::optional<std::string>>;
WeightNames name_gguf_weights(const ModelState& model);
WeightNames name_checkpoint_weights(const ModelState& model);
WeightNames name_saved_weights(const ModelState& model);
WeightTensor load_gguf(const ModelState& model, const Device& device, const StoredTensor& values);
WeightTensor load_checkpoint(const ModelState& model, const Device& device,
                             const StoredTensor& values);
WeightTensor load_saved(const ModelState& model, const Device& device, const StoredTensor& values);

/// If `save_weights` wrote the model, notes that and takes its own keys out of the metadata.
void recognize_saved(ModelState& model);

} // namespace cube::detail
