#include "ir/stopwatch.hpp"

#include <sys/resource.h>

#include <utility>

namespace cube::ir {
namespace {

using Clock = std::chrono::steady_clock;

std::size_t peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::size_t>(usage.ru_maxrss) * 1024;
}

} // namespace

Stopwatch*& Stopwatch::running() {
  thread_local Stopwatch* watch = nullptr;
  return watch;
}

Stopwatch::Stopwatch()
    : outer_(std::exchange(running(), this)), first_peak_bytes_(peak_bytes()), last_(Clock::now()) {
}

Stopwatch::~Stopwatch() { running() = outer_; }

void Stopwatch::lap(std::string_view stage, bool is_pass) {
  Stopwatch* watch = running();
  if (watch == nullptr) return;
  const std::chrono::duration<double> time = Clock::now() - watch->last_;
  watch->laps.push_back({stage, time.count(), peak_bytes() - watch->first_peak_bytes_, is_pass});
  watch->last_ = Clock::now();
}

} // namespace cube::ir
