#include "ir/stopwatch.hpp"

#include <malloc.h>

#include <utility>

namespace cube::ir {
namespace {

using Clock = std::chrono::steady_clock;

thread_local Stopwatch* running = nullptr;

std::size_t heap_bytes() {
  const auto heap = mallinfo2(); // NOLINT(concurrency-mt-unsafe): it locks each arena
  return heap.uordblks + heap.hblkhd;
}

} // namespace

Stopwatch::Stopwatch()
    : outer_(std::exchange(running, this)), first_heap_bytes_(heap_bytes()), last_(Clock::now()) {}

Stopwatch::~Stopwatch() { running = outer_; }

void Stopwatch::lap(std::string_view stage, bool is_pass) {
  if (running == nullptr) return;
  const std::chrono::duration<double> time = Clock::now() - running->last_;
  const std::size_t first = running->first_heap_bytes_;
  running->laps.push_back({stage, time.count(), std::max(heap_bytes(), first) - first, is_pass});
  running->last_ = Clock::now();
}

} // namespace cube::ir
