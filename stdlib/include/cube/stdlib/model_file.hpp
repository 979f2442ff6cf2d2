#pragma once

// Models' files: GGUF, safetensors, and the quantized checkpoints that safetensors hold.

#include <cube/stdlib/weight_tensor.hpp>

#include <filesystem>
#include <map>
#include <variant>

namespace cube {
namespace detail {
struct ModelState;
} // namespace detail

/// A tensor as its file holds it.
struct StoredTensor {
  /// As the file has it.
  std::string name;
  /// As the format names it, such as `"BF16"` or `"Q4_K"`.
  std::string type;
  /// Outermost first, in GGUF too.
  Shape shape;
  /// In the mapped file, with no alignment. They last as long as a copy of the `ModelFile`.
  std::span<const u8> bytes;
};

/// A value of a model's metadata.
using MetadataValue = std::variant<bool, i64, f64, std::string, std::vector<i64>, std::vector<f64>,
                                   std::vector<std::string>>;
/// A model's metadata, by key.
using Metadata = std::map<std::string, MetadataValue, std::less<>>;

/// A model's tensors and metadata. The files are mapped, and must not change while they are open.
/// Copies share them, and all threads may use one.
class CUBE_API ModelFile {
public:
  /// A GGUF file or a part of a split one, a safetensors file, an index of shards, or a folder.
  explicit ModelFile(const std::filesystem::path& path);

  /// The names for `load`: those of tensors of floats, and one for each quantized layer.
  [[nodiscard]] const std::vector<std::string>& weight_names() const&;
  /// Whether `weight_names` has this one.
  [[nodiscard]] bool has_weights(std::string_view name) const;
  /// Copies weights to the device, as the model's configuration says that they are stored.
  [[nodiscard]] WeightTensor load(const Device& device, std::string_view name) const;

  /// In the order of the files.
  [[nodiscard]] const std::vector<StoredTensor>& tensors() const&;
  /// One of them. Throws if there is none of this name.
  [[nodiscard]] const StoredTensor& tensor(std::string_view name) const&;
  /// The elements of a stored tensor of `T` from `begin` up to `end`, or to its own end.
  template <class T>
  [[nodiscard]] std::vector<T> read(std::string_view name, std::size_t begin = 0,
                                    std::size_t end = SIZE_MAX) const {
    static_assert(!is_vector<T> && !std::is_same_v<T, bool>, "read scalars, and BOOL as u8");
    const std::span<const u8> bytes = bytes_between(name, dtype_of<T>, begin, end);
    std::vector<T> values(bytes.size() / sizeof(T));
    copy_out(bytes, values.data());
    return values;
  }

  /// Nested keys are joined by dots.
  [[nodiscard]] const Metadata& metadata() const&;
  // Each throws if the key is missing, or holds another kind of value. An integer is a number too.
  /// An integer of the metadata.
  [[nodiscard]] i64 integer(std::string_view key) const;
  /// A number of the metadata.
  [[nodiscard]] f64 number(std::string_view key) const;
  /// A flag of the metadata.
  [[nodiscard]] bool flag(std::string_view key) const;
  /// A text of the metadata.
  [[nodiscard]] std::string text(std::string_view key) const;

  // A temporary is gone before a loop over its result starts. It gives copies, and no mapped bytes.
  [[nodiscard]] std::vector<std::string> weight_names() const&& { return weight_names(); }
  [[nodiscard]] Metadata metadata() const&& { return metadata(); }
  void tensors() const&& = delete;
  void tensor(std::string_view name) const&& = delete;

private:
  [[nodiscard]] std::span<const u8> bytes_between(std::string_view name, DType type,
                                                  std::size_t begin, std::size_t end) const;
  static void copy_out(std::span<const u8> bytes, void* to);

  std::shared_ptr<const detail::ModelState> state_;
};

/// The version of the files that `save_weights` writes.
inline constexpr u32 weights_file_version = 1;

/// Writes a safetensors file from which `ModelFile::load` gives the same weights. A file at `path`
/// is replaced only by a whole new one.
CUBE_API void save_weights(const std::filesystem::path& path,
                           const std::map<std::string, WeightTensor>& weights,
                           const Metadata& metadata = {});

} // namespace cube
