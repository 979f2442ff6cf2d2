#include "safetensors.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>

namespace demo {
namespace {

using nlohmann::json;
using std::to_string;

/// The format's own limit.
constexpr std::size_t longest_header = 100'000'000;

bool is_size_list(const json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const json& item) {
           return item.is_number_unsigned();
         });
}

bool is_tensor(const json& value) {
  return value.is_object() && value.contains("dtype") && value["dtype"].is_string() &&
         value.contains("shape") && is_size_list(value["shape"]) &&
         value.contains("data_offsets") && is_size_list(value["data_offsets"]) &&
         value["data_offsets"].size() == 2 && value["data_offsets"][0] <= value["data_offsets"][1];
}

/// What to add for a file that starts as another known format does.
std::string hint_for(std::string_view start) {
  if (start.starts_with("GGUF")) return "; it looks like GGUF";
  if (start.starts_with("PK")) return "; it looks like a zip archive or a PyTorch checkpoint";
  if (start.starts_with("version "))
    return "; it looks like a Git LFS pointer, so fetch the real file";
  return "";
}

} // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // UTF-8 has more control characters, from C2 80 to C2 9F.
    const bool is_pair =
        byte == 0xC2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xA0;
    result += byte < 0x20 || byte == 0x7F || is_pair ? '?' : text[i];
    if (is_pair) ++i;
  }
  return result;
}

void Safetensors::refuse(const std::string& cause) const {
  throw cube::Error(printable(path_ + ' ' + cause));
}

Safetensors::Safetensors(std::string path) : path_(std::move(path)) {
  std::error_code problem;
  const std::size_t size = std::filesystem::file_size(path_, problem);
  if (problem) refuse("cannot be read: " + problem.message());
  file_.open(path_, std::ios::binary);
  if (!file_) refuse("cannot be opened");

  std::array<char, 9> start{};
  if (size < start.size())
    refuse("is not a safetensors file: it has only " + to_string(size) + " bytes");
  read_at(0, start.data(), start.size());
  cube::u64 length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > longest_header || start.back() != '{') {
    refuse("is not a safetensors file" + hint_for({start.data(), start.size()}));
  }
  data_start_ = sizeof length + length;
  if (data_start_ > size) {
    refuse("is truncated: its header needs " + to_string(data_start_) + " bytes, and it has " +
           to_string(size));
  }
  std::string header(length, ' ');
  read_at(sizeof length, header.data(), length);
  parse(header, size - data_start_);
}

void Safetensors::parse(const std::string& header, std::size_t data_bytes) {
  const json tensors = json::parse(header, nullptr, /*allow_exceptions=*/false);
  if (!tensors.is_object()) refuse("is not a safetensors file: its header is not valid JSON");
  for (const auto& [name, tensor] : tensors.items()) {
    if (name == "__metadata__") continue;
    if (!is_tensor(tensor))
      refuse("is damaged: \"" + name + "\" lacks a valid dtype, shape or data_offsets");
    entries_.push_back({name, tensor["dtype"], tensor["shape"], tensor["data_offsets"][0],
                        tensor["data_offsets"][1]});
  }
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& a, const Entry& b) { return a.begin < b.begin; });
  for (const Entry& entry : entries_) {
    if (entry.end <= data_bytes) continue;
    refuse("is truncated: \"" + entry.name + "\" ends at byte " + to_string(entry.end) +
           " of the data, which has " + to_string(data_bytes));
  }
}

void Safetensors::check_size(const Entry& entry, std::size_t element_bytes) const {
  auto bytes = static_cast<double>(element_bytes);
  for (const std::size_t dim : entry.shape) bytes *= static_cast<double>(dim);
  if (bytes == static_cast<double>(entry.end - entry.begin)) return;
  refuse("is damaged: the shape of \"" + entry.name + "\" does not match its " +
         to_string(entry.end - entry.begin) + " bytes");
}

void Safetensors::read_at(std::size_t offset, void* to, std::size_t bytes) {
  file_.seekg(static_cast<std::streamoff>(offset));
  if (!file_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes)))
    refuse("cannot be read to its end");
}

} // namespace demo
