// An entry is named by the hash of its key. It holds the hash of that name and its value on a line,
// and then the value. Each kind is spread over folders that have equal shares of its limit, so that
// making room means listing only one.

#include "runtime/cache/disk.hpp"
#include "runtime/process/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>

#include <unistd.h>

#include <filesystem>

namespace cube::detail::disk {
namespace {

namespace fs = std::filesystem;

/// One for each first digit of a name.
constexpr uint64_t folders = 16;
constexpr uint64_t page_bytes = 4096;

std::string hash_of(std::string_view first, std::string_view second = {}) {
  llvm::BLAKE3 hash;
  hash.update(first);
  hash.update(second);
  return llvm::toHex(hash.final<16>(), /*LowerCase=*/true);
}

/// Empty if the cache is off.
fs::path root() {
  const std::string given = setting("CUBE_CACHE");
  if (!given.empty()) return given == "off" ? "" : given;
  llvm::SmallString<128> usual;
  return llvm::sys::path::cache_directory(usual) ? fs::path(usual.c_str()) / "cube" : "";
}

fs::path path_of(std::string_view kind, std::string_view key) {
  const fs::path folder = root();
  const std::string name = hash_of(key);
  return folder.empty() ? folder : folder / kind / name.substr(0, 1) / name;
}

uint64_t folder_bytes() {
  const std::string text = setting("CUBE_CACHE_MB");
  uint32_t megabytes = 256;
  if (!text.empty() && !llvm::to_integer(text, megabytes, 10))
    throw Error("CUBE_CACHE_MB is " + text + ", not a whole number");
  return (uint64_t{megabytes} << 20U) / folders;
}

/// Keeps the files that were used last. Drafts that a killed process left age as entries do.
void make_room(const fs::path& folder, uint64_t limit) {
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>> files;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator file(folder.native(), error), end; !error && file != end;
       file.increment(error)) {
    if (const auto status = file->status())
      files.emplace_back(status->getLastModificationTime(), status->getSize(), file->path());
  }
  std::ranges::sort(files, std::greater());
  uint64_t total = 0;
  for (const auto& [time, bytes, path] : files) {
    total += llvm::alignTo(bytes + 1, page_bytes);
    if (total > limit) fs::remove(path, error);
  }
}

} // namespace

bool is_on() { return !root().empty(); }

std::optional<std::string> load(std::string_view kind, std::string_view key) {
  const fs::path path = path_of(kind, key);
  // A mapped file that is cut short would end the process.
  const auto file =
      llvm::MemoryBuffer::getFile(path.native(), /*IsText=*/false,
                                  /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  if (!file) return std::nullopt;
  const auto [hash, value] = (*file)->getBuffer().split('\n');
  if (hash != hash_of(path.filename().native(), value)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return value.str();
}

void store(std::string_view kind, std::string_view key, std::string_view value) {
  const fs::path path = path_of(kind, key);
  const uint64_t limit = folder_bytes();
  const fs::path folder = path.parent_path();
  // Entries hold code that will run, so the folders are the user's alone.
  if (path.empty() || value.size() + page_bytes > limit ||
      llvm::sys::fs::create_directories(folder.native(), /*IgnoreExisting=*/true,
                                        llvm::sys::fs::owner_all)) {
    return;
  }
  std::string draft = path.native() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const std::string bytes = hash_of(path.filename().native(), value) + '\n' + std::string(value);
  const bool is_written = write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(descriptor) != 0 || !is_written || std::rename(draft.c_str(), path.c_str()) != 0)
    std::remove(draft.c_str());
  make_room(folder, limit);
}

} // namespace cube::detail::disk
