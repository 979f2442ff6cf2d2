#include "runtime/dump.hpp"
#include "runtime/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/Support/xxhash.h>

#include <fstream>

namespace cube::detail {

Dump::Dump(std::string entry, std::string target)
    : root_(setting("CUBE_DUMP")), name_(std::move(entry) + '-' + std::move(target)) {
  std::replace(name_.begin(), name_.end(), ':', '_');
}

void Dump::write(const ir::Stage& stage) {
  if (!is_on()) return;
  const std::string text = stage.text();
  if (folder_.empty()) {
    // The traced IR tells specializations apart, and names the same folder in every run.
    const auto hash = static_cast<uint32_t>(llvm::xxh3_64bits(text));
    folder_ = root_ / llvm::formatv("{0}-{1:x-8}", name_, hash).str();
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
  }
  const auto path =
      folder_ / llvm::formatv("{0,0+2}-{1}.{2}", written_++, stage.name, stage.extension).str();
  if (!(std::ofstream(path) << text << std::flush)) {
    throw Error("cannot write " + path.string() +
                "; set CUBE_DUMP to a writable folder, or unset it");
  }
}

} // namespace cube::detail
