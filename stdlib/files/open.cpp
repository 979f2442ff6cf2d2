// Finds and maps the files that a path stands for.

#include "stdlib/files/model_state.hpp"

#include <charconv>
#include <fcntl.h>
#include <set>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cube::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view index_suffix = ".safetensors.index.json";

/// A name such as `model-00002-of-00003.gguf`.
struct Shard {
  static std::optional<Shard> of(const Path& path) {
    const std::string stem = path.stem();
    constexpr std::size_t length = std::string_view("-00002-of-00003").size();
    if (stem.size() < length) return std::nullopt;
    Shard shard{stem.substr(0, stem.size() - length), 0, path};
    u32 number = 0;
    const char* end = std::to_address(stem.end());
    std::from_chars(end - length + 1, end, number);
    std::from_chars(end - 5, end, shard.count);
    const bool is_one = number >= 1 && number <= shard.count && shard.part(number) == path;
    return is_one ? std::optional(shard) : std::nullopt;
  }

  [[nodiscard]] Path part(u32 number) const {
    const auto digits = [](u32 value) { return std::to_string(100000 + value).substr(1); };
    return Path(path).replace_filename(name + '-' + digits(number) + "-of-" + digits(count) +
                                       path.extension().native());
  }

  std::string name;
  u32 count;
  Path path;
};

bool is_present(const Path& path) {
  std::error_code problem;
  return fs::exists(fs::symlink_status(path, problem));
}

/// The file that stands for the one model in a folder.
Path model_in(const Path& folder) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"})
    if (is_present(folder / usual)) return folder / usual;
  std::set<std::string> indexes;
  std::set<std::string> files;
  bool has_pickles = false;
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem); !problem && entry != end(entry);
       entry.increment(problem)) {
    const Path& path = entry->path();
    const std::string name = path.filename();
    if (name.starts_with('.')) continue;
    has_pickles |= name.ends_with(".bin") || name.ends_with(".pt") || name.ends_with(".pth");
    if (name.ends_with(index_suffix)) indexes.insert(name);
    const std::optional<Shard> shard = Shard::of(path);
    if (name.ends_with(".safetensors") || name.ends_with(".gguf"))
      files.insert(shard ? shard->part(1).filename().native() : name);
  }
  if (problem) throw FileError(folder, "cannot be read: " + problem.message());
  const std::set<std::string>& found = indexes.empty() ? files : indexes;
  if (found.size() == 1) return folder / *found.begin();
  if (found.empty()) {
    throw FileError(folder, std::string("is a folder without a .safetensors or .gguf file") +
                                (has_pickles ? "; convert its PyTorch checkpoint" : ""));
  }
  throw FileError(folder, "holds " + std::to_string(found.size()) + " models; name one, such as " +
                              in_quotes(*found.begin()) + " or " + in_quotes(*found.rbegin()));
}

void add_json_file(MetadataBuilder& metadata, const Path& path, const std::string& prefix = "") {
  add_json(metadata, path, text_of(MappedFile(path).bytes), prefix);
}

void read_index(const Path& path, ModelState& model) {
  MetadataBuilder index;
  add_json_file(index, path);
  const std::string prefix = "weight_map.";
  std::set<std::string> shards;
  for (const auto& [key, value] : starting_with(index.entries, prefix)) {
    const auto* name = std::get_if<std::string>(&value);
    if (name == nullptr || name->find('\0') != std::string::npos || Path(*name).is_absolute() ||
        std::ranges::count(Path(*name), Path("..")) != 0)
      throw FileError(path, "is damaged: " + in_quotes(key) + " is no file in its folder");
    shards.insert(*name);
  }
  if (shards.empty())
    throw FileError(path, "is not an index of shards: it has no weight_map; name its folder");
  for (const std::string& name : shards)
    read_safetensors(model.files.emplace_back(path.parent_path() / name), model);
  for (const auto& [key, value] : starting_with(index.entries, prefix)) {
    if (model.find(key.substr(prefix.size())) == nullptr) {
      throw FileError(path, "lists " + in_quotes(key.substr(prefix.size())) +
                                ", which its shards do not have");
    }
  }
}

/// Adds the configuration that lies beside safetensors.
void read_configuration(const Path& folder, ModelState& model) {
  model.lacks_config = !is_present(folder / "config.json");
  if (!model.lacks_config) add_json_file(model.metadata, folder / "config.json");
  const auto finds = [&](const char* prefix) {
    if (!starting_with(model.metadata.entries, prefix).empty()) model.quantization = prefix;
    return !model.quantization.empty();
  };
  if (finds("quantization_config.") || finds("text_config.quantization_config.") ||
      finds("compression_config."))
    return;
  for (const char* name : {"hf_quant_config.json", "quantize_config.json", "quant_config.json"}) {
    if (!is_present(folder / name)) continue;
    add_json_file(model.metadata, folder / name, "quantization_config.");
    if (finds("quantization_config.quantization.") || finds("quantization_config.")) return;
  }
}

/// Reads the other parts of a split file too.
void read_gguf_parts(const Path& path, ModelState& model) {
  ModelState alone;
  read_gguf(model.files.back(), alone);
  const i64* count = find_value<i64>(alone.metadata.entries, "split.count");
  if (count == nullptr || *count <= 1) {
    model.tensors = std::move(alone.tensors);
    model.numbers = std::move(alone.numbers);
    model.metadata = std::move(alone.metadata);
    return;
  }
  const std::optional<Shard> shard = Shard::of(path);
  if (!shard || shard->count != *count) {
    throw FileError(path, "is one of " + std::to_string(*count) +
                              " parts, whose names must end as in -00001-of-00003.gguf");
  }
  for (u32 number = 1; number <= shard->count; ++number)
    read_gguf(model.files.emplace_back(shard->part(number)), model);
  const i64* total = find_value<i64>(model.metadata.entries, "split.tensors.count");
  if (total != nullptr && *total != std::ssize(model.tensors)) {
    throw FileError(path, "is damaged: its parts have " + std::to_string(model.tensors.size()) +
                              " of " + std::to_string(*total) + " tensors");
  }
}

} // namespace

MappedFile::MappedFile(const Path& file) : path(file) {
  // Opening a pipe must not wait for a writer.
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  const bool is_open = descriptor >= 0 && fstat(descriptor, &status) == 0;
  const auto size = static_cast<std::size_t>(status.st_size);
  const bool is_regular = S_ISREG(status.st_mode);
  void* first =
      is_regular && size != 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0) : nullptr;
  const std::error_code problem(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (!is_open || first == MAP_FAILED)
    throw FileError(file, "cannot be read: " + problem.message());
  if (!is_regular) throw FileError(file, "cannot be read: it is not a regular file");
  if (first == nullptr) return;
  mapping_.reset(first, [size](void* start) { munmap(start, size); });
  bytes = {static_cast<const u8*>(first), size};
}

void release_pages(Bytes mapped) {
  const auto start = std::bit_cast<std::uintptr_t>(mapped.data());
  const std::size_t before = start % static_cast<std::size_t>(getpagesize());
  if (!mapped.empty())
    madvise(std::bit_cast<void*>(start - before), before + mapped.size(), MADV_DONTNEED);
}

Buffer<u8> upload_mapped(const Device& device, Bytes mapped) {
  Buffer<u8> buffer = device.upload(mapped);
  release_pages(mapped);
  return buffer;
}

ModelState open_model(const Path& path) {
  ModelState model;
  model.path = path;
  std::error_code problem;
  const Path file = fs::is_directory(path, problem) ? model_in(path) : path;
  if (file.extension() == ".json") {
    read_index(file, model);
  } else if (text_of(model.files.emplace_back(file).bytes).starts_with("GGUF")) {
    model.format = ModelFormat::gguf;
    read_gguf_parts(file, model);
    return model;
  } else if (const std::optional<Shard> shard = Shard::of(file); shard && file != path) {
    for (u32 number = 1; number <= shard->count; ++number)
      read_safetensors(model.files.emplace_back(shard->part(number)), model);
  } else {
    read_safetensors(model.files.back(), model);
  }
  recognize_saved(model);
  read_configuration(file.parent_path(), model);
  return model;
}

} // namespace cube::detail
