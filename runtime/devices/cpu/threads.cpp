#include "runtime/devices/cpu/threads.hpp"
#include "runtime/process/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/StringExtras.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

// ThreadSanitizer cannot see how oneTBB orders its threads. So this file is compiled without it,
// and tells it the order if the program has it.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier)

namespace cube::detail {
namespace {

class HandOver {
public:
  void give() {
    if (__tsan_release != nullptr) __tsan_release(this);
  }
  void take() {
    if (__tsan_acquire != nullptr) __tsan_acquire(this);
  }
};

tbb::task_arena& threads() {
  static tbb::task_arena& arena = *new tbb::task_arena([] {
    const int most = tbb::info::default_concurrency();
    const std::string text = setting("CUBE_CPU_THREADS");
    int count = most;
    if (!text.empty() && (!llvm::to_integer(text, count, 10) || count < 1))
      throw Error("CUBE_CPU_THREADS is " + text + ", not a number from 1 up");
    return std::min(count, most);
  }());
  return arena;
}

} // namespace

unsigned thread_count() { return static_cast<unsigned>(threads().max_concurrency()); }

void in_parallel(uint64_t count, uint64_t grain,
                 llvm::function_ref<void(uint64_t, uint64_t)> body) {
  if (count <= grain) return body(0, count);
  using Part = tbb::blocked_range<uint64_t>;
  HandOver start;
  HandOver end;
  start.give();
  threads().execute([&] {
    tbb::parallel_for(Part(0, count, grain), [&](const Part& part) {
      start.take();
      body(part.begin(), part.end());
      end.give();
    });
  });
  end.take();
}

} // namespace cube::detail
