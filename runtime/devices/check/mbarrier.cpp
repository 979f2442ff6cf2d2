#include "runtime/devices/check/mbarrier.hpp"

namespace cube::ir {

bool Mbarrier::arrive(Agent unit) {
  if (waits_for_bytes()) return false;
  open_.arrivals.push_back(clocks_->event(unit));
  clocks_->release(unit, released_);
  end_if_complete();
  return true;
}

void Mbarrier::expect(const Call& call, uint64_t bytes) {
  expectation_ = call;
  expected_ += bytes;
  end_if_complete();
}

void Mbarrier::land(const Call& copy, uint64_t bytes) {
  copy_ = copy;
  copied_phases_ = phase_ + 1;
  landed_ += bytes;
  end_if_complete();
}

void Mbarrier::complete(const Call& copy, Agent unit, uint64_t bytes) {
  clocks_->release(unit, released_);
  land(copy, bytes);
}

void Mbarrier::end_if_complete() {
  if (!waits_for_bytes() || landed_ != expected_) return;
  open_.has_bytes = expected_ != 0;
  open_.end = clocks_->event(agent_);
  released_.raise(agent_, clocks_->tick());
  ended_ = released_;
  before_last_ = std::exchange(last_, std::exchange(open_, {}));
  expected_ = landed_ = 0;
  ++phase_;
}

// It could not if the phase between the two had ended: a wait that precedes the unit shows that,
// and so do the arrivals of a phase without bytes.
bool Mbarrier::could_return_early(Agent unit) const {
  const auto precedes = [&](Event event) { return clocks_->precedes(event, unit); };
  return phase_ >= 2 && !precedes(before_last_.end) &&
         (before_last_.has_bytes || !llvm::all_of(before_last_.arrivals, precedes));
}

const Clock& Mbarrier::finish_wait() {
  awaited_phases_ = phase_;
  return ended_;
}

std::string Mbarrier::counts() const {
  return llvm::formatv("phase {0} has had {1} of {2} arrivals, and {3} of {4} bytes", phase_,
                       open_.arrivals.size(), arrivals_, landed_, expected_);
}

} // namespace cube::ir
