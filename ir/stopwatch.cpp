#include "ir/stopwatch.hpp"

#include <sys/resource.h>

#include <utility>

namespace cube::ir {
namespace {

using Clock = std::chrono::steady_clock;

thread_local Stopwatch* running = nullptr;

std::size_t peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::size_t>(usage.ru_maxrss) * 1024;
}

} // namespace

Stopwatch::Stopwatch()
    : outer_(std::exchange(running, this)), first_peak_bytes_(peak_bytes()), last_(Clock::now()) {}

Stopwatch::~Stopwatch() { running = outer_; }

void Stopwatch::lap(std::string_view stage, bool is_pass) {
  if (running == nullptr) return;
  const std::chrono::duration<double> time = Clock::now() - running->last_;
  running->laps.push_back(
      {stage, time.count(), peak_bytes() - running->first_peak_bytes_, is_pass});
  running->last_ = Clock::now();
}

} // namespace cube::ir
