#include "runtime/devices/cpu/host.hpp"

#include <cube/ir/error.hpp>

#include <atomic>

#include <sys/mman.h>
#include <unistd.h>

namespace cube::detail {

// Large blocks ask for huge pages, which saves page faults and TLB misses.
std::shared_ptr<void> allocate_host(std::size_t bytes, const std::string& device) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  // Linux would promise more than it has, and kill the process when that is used.
  static const auto physical =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const std::size_t alignment = bytes >= 2 * huge_page ? huge_page : host_alignment;
  static std::atomic<std::size_t> taken = 0;
  const std::size_t counted = std::min(bytes, physical + 1);
  void* memory = nullptr;
  if (taken.fetch_add(counted) + counted > physical ||
      posix_memalign(&memory, alignment, bytes) != 0) {
    taken -= counted;
    throw Error(device + " is out of memory: " + std::to_string(bytes) + " bytes were asked for");
  }
  if (alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, [bytes](void* block) {
            std::free(block); // NOLINT(*-no-malloc,*-owning-memory): it is from posix_memalign
            taken -= bytes;
          }};
}

} // namespace cube::detail
