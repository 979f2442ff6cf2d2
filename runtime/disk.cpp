// An entry is named by the hash of its key. It holds the hash of its value on a line, and then the
// value.

#include "runtime/disk.hpp"
#include "runtime/settings.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>

#include <fstream>

namespace cube::detail::disk {
namespace {

using Path = llvm::SmallString<128>;

std::string hash_of(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)),
                     /*LowerCase=*/true);
}

/// Empty if the cache is off.
Path path_of(std::string_view kind, std::string_view key) {
  Path path(setting("CUBE_CACHE"));
  if (path == "off") return {};
  if (path.empty()) {
    if (!llvm::sys::path::cache_directory(path)) return {};
    llvm::sys::path::append(path, "cube");
  }
  llvm::sys::path::append(path, kind, hash_of(key));
  return path;
}

} // namespace

std::optional<std::string> load(std::string_view kind, std::string_view key) {
  const auto file = llvm::MemoryBuffer::getFile(path_of(kind, key));
  if (!file) return std::nullopt;
  const auto [hash, value] = (*file)->getBuffer().split('\n');
  if (hash != hash_of(value)) return std::nullopt;
  return value.str();
}

void store(std::string_view kind, std::string_view key, std::string_view value) {
  const Path path = path_of(kind, key);
  Path draft;
  if (path.empty() || llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path)) ||
      llvm::sys::fs::createUniqueFile(path + ".%%%%%%%%", draft)) {
    return;
  }
  const bool is_written = !(std::ofstream(draft.c_str(), std::ios::binary) << hash_of(value) << '\n'
                                                                           << value << std::flush)
                               .fail();
  if (!is_written || llvm::sys::fs::rename(draft, path)) std::remove(draft.c_str());
}

} // namespace cube::detail::disk
