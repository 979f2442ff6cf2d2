#include "runtime/devices/cpu/threads.hpp"
#include "runtime/process/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <atomic>
#include <thread>
#include <vector>

// ThreadSanitizer cannot see how oneTBB orders its threads. So this file is compiled without it,
// and tells it the order if the program has it.
// NOLINTBEGIN(*-reserved-*)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
// NOLINTEND(*-reserved-*)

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

using Body = llvm::function_ref<void(uint64_t, uint64_t)>;

template <class Test>
void spin_until(Test holds) {
  constexpr unsigned patience = 2000;
  for (unsigned turn = 0; !holds(); ++turn) {
    // The awaited thread may have no core.
    if (turn >= patience) std::this_thread::yield();
  }
}

/// Threads that stay awake between loops. Each starts with a share of its own, and then helps with
/// the others'. So the leader needs none of them, and one that oneTBB starts late does no harm.
class Team {
public:
  void run(uint64_t count, uint64_t grain, Body body) {
    if (!std::exchange(has_started_, true)) {
      for (std::size_t member = 1; member < shares_.size(); ++member)
        members_.run([this, member] { serve(member); });
    }
    const uint64_t each = (count - 1) / shares_.size() + 1;
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      shares_[i].next.store(std::min(i * each, count), std::memory_order_relaxed);
      shares_[i].end = std::min((i + 1) * each, count);
    }
    constexpr uint64_t pieces = 16;
    step_ = std::max(grain, each / pieces);
    body_ = body;
    ++round_;
    work(0);
    ++round_;
    spin_until([&] { return working_ == 0; });
    if (has_failed_.exchange(false)) std::rethrow_exception(failure_);
  }

  void dismiss() {
    is_dismissed_ = true;
    members_.wait();
  }

private:
  static constexpr std::size_t line = 64;
  struct alignas(line) Share {
    std::atomic<uint64_t> next;
    uint64_t end = 0;
  };

  void serve(std::size_t member) {
    for (uint64_t seen = 0; !is_dismissed_;) {
      spin_until([&] { return round_ != seen || is_dismissed_; });
      seen = round_;
      if (seen % 2 == 0) continue;
      ++working_;
      if (round_ == seen) work(member);
      --working_;
    }
  }

  void work(std::size_t member) try {
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(member + i) % shares_.size()];
      while (share.next < share.end) {
        const uint64_t first = share.next.fetch_add(step_);
        if (first < share.end) body_(first, std::min(first + step_, share.end));
      }
    }
  } catch (...) {
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }

  /// It is odd while a loop takes members.
  std::atomic<uint64_t> round_ = 0;
  std::atomic<unsigned> working_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  std::atomic<bool> has_failed_ = false;
  bool has_started_ = false;
  std::exception_ptr failure_;
  uint64_t step_ = 1;
  Body body_;
  std::vector<Share> shares_ = std::vector<Share>(thread_count());
  tbb::task_group members_;
};

thread_local Team* own_team = nullptr;

} // namespace

unsigned thread_count() { return static_cast<unsigned>(threads().max_concurrency()); }

void in_parallel(uint64_t count, uint64_t grain, Body body) {
  if (count <= grain) return body(0, count);
  HandOver start;
  HandOver end;
  const auto part = [&](uint64_t first, uint64_t last) {
    start.take();
    body(first, last);
    end.give();
  };
  start.give();
  if (own_team != nullptr) {
    own_team->run(count, grain, part);
  } else {
    using Range = tbb::blocked_range<uint64_t>;
    threads().execute([&] {
      tbb::parallel_for(Range(0, count, grain),
                        [&](const Range& range) { part(range.begin(), range.end()); });
    });
  }
  end.take();
}

void with_threads_awake(llvm::function_ref<void()> work) {
  HandOver start;
  HandOver end;
  start.give();
  threads().execute([&] {
    start.take();
    Team team;
    own_team = &team;
    const llvm::scope_exit leave([&] {
      own_team = nullptr;
      team.dismiss();
      end.give();
    });
    work();
  });
  end.take();
}

} // namespace cube::detail
