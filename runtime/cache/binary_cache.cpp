// The key has this library's build in it, so an entry's layout can change with any build.

#include "runtime/cache/binary_cache.hpp"
#include "runtime/cache/disk.hpp"

#include <boost/pfr/core.hpp>
#include <llvm/Support/raw_ostream.h>

#include <link.h>

namespace cube::detail {
namespace {

constexpr std::string_view format = "kernels-1";

/// The notes of the object that holds this code, among which the linker puts a hash of it all.
/// Empty if there is no such hash.
std::string build_notes() {
  std::string notes;
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    const llvm::ArrayRef segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto holds_us = [&](const ElfW(Phdr) & segment) {
      return std::bit_cast<uintptr_t>(&build_notes) - object->dlpi_addr - segment.p_vaddr <
             segment.p_memsz;
    };
    if (llvm::none_of(segments, holds_us)) return 0;
    for (const ElfW(Phdr) & segment : segments) {
      if (segment.p_type == PT_NOTE)
        static_cast<std::string*>(found)->append(
            std::bit_cast<const char*>(object->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &notes);
  const std::string_view build_id("\3\0\0\0GNU\0", 8);
  return notes.find(build_id) != std::string::npos ? notes : "";
}

/// Calls `move(address, bytes)` for each run of plain bytes in a value, and `count(range)` before
/// each range.
template <class T, class Count, class Move>
void each_part(T& value, const Count& count, const Move& move) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::has_unique_object_representations_v<Plain>) {
    move(&value, sizeof value);
  } else if constexpr (std::is_same_v<Plain, std::string>) {
    count(value);
    move(value.data(), value.size());
  } else if constexpr (std::ranges::range<T>) {
    count(value);
    for (auto& item : value) each_part(item, count, move);
  } else {
    boost::pfr::for_each_field(value, [&](auto& field) { each_part(field, count, move); });
  }
}

template <class T>
std::string packed(const T& value) {
  std::string bytes;
  const auto move = [&](const void* from, std::size_t size) {
    bytes.append(static_cast<const char*>(from), size);
  };
  const auto count = [&](const auto& range) {
    const uint64_t size = range.size();
    move(&size, sizeof size);
  };
  each_part(value, count, move);
  return bytes;
}

std::optional<ir::Binary> unpacked(std::string_view bytes) {
  bool is_whole = true;
  const auto move = [&](void* to, std::size_t size) {
    const std::size_t copied = bytes.copy(static_cast<char*>(to), size);
    is_whole &= copied == size;
    bytes.remove_prefix(copied);
  };
  const auto count = [&](auto& range) {
    uint64_t size = 0;
    move(&size, sizeof size);
    is_whole &= size <= bytes.size();
    range.resize(is_whole ? size : 0);
  };
  ir::Binary binary;
  each_part(binary, count, move);
  if (!is_whole || !bytes.empty()) return std::nullopt;
  return binary;
}

} // namespace

BinaryCache::BinaryCache(ir::KernelOp kernel, const ir::TargetInfo& target,
                         std::string_view loader) {
  static const std::string& build = *new std::string(build_notes());
  if (build.empty() || target.backend == ir::TargetInfo::Backend::interpreter || !disk::is_on())
    return;
  key_ = packed(build) + packed(target) + packed(std::string(loader));
  // Unasked, lines reach the code only in the messages of assertions. A pass adds one for Mesa.
  const bool has_lines =
      target.has_lines || ir::contains<ir::FailOp>(kernel) || target.vulkan.is_mesa_software;
  llvm::raw_string_ostream stream(key_);
  kernel->print(
      stream, mlir::OpPrintingFlags().enableDebugInfo(has_lines).useLocalScope().assumeVerified());
}

std::optional<ir::Binary> BinaryCache::load() const {
  const auto bytes = is_on() ? disk::load(format, key_) : std::nullopt;
  return bytes ? unpacked(*bytes) : std::nullopt;
}

void BinaryCache::store(const ir::Binary& binary) const {
  if (is_on()) disk::store(format, key_, packed(binary));
}

} // namespace cube::detail
