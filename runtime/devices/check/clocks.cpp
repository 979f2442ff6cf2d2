#include "runtime/devices/check/clocks.hpp"

#include <algorithm>

namespace cube::ir {

void Clock::join(const Clock& other) {
  const auto join_times = [](Times& own, const Times& more) {
    own.resize(std::max(own.size(), more.size()));
    for (size_t i = 0; i < more.size(); ++i) own[i] = std::max(own[i], more[i]);
  };
  join_times(seen_, other.seen_);
  join_times(fenced_, other.fenced_);
}

void Clock::raise(Agent agent, uint32_t time) {
  seen_.resize(std::max<size_t>(seen_.size(), agent + size_t{1}));
  seen_[agent] = std::max(seen_[agent], time);
}

void Clocks::start(unsigned units) {
  now_ = 0;
  agents_ = units;
  known_.assign(units, std::make_shared<const Clock>());
}

void Clocks::release(Agent unit, Clock& clock) {
  clock.join(*known_[unit]);
  clock.raise(unit, tick());
}

void Clocks::acquire(Agent first, std::span<const uint32_t> units, const Clock& clock) {
  std::shared_ptr<const Clock> before;
  std::shared_ptr<Clock> after;
  for (const uint32_t unit : units) {
    std::shared_ptr<const Clock>& own = known_[first + unit];
    if (own != before) {
      before = own;
      after = std::make_shared<Clock>(*own);
      after->join(clock);
    }
    own = after;
  }
}

void Clocks::meet(Agent first, unsigned count) {
  if (known_.empty()) return;
  const auto common = std::make_shared<Clock>();
  const uint32_t time = tick();
  for (Agent unit = first; unit < first + count; ++unit) {
    if (unit == first || known_[unit] != known_[unit - 1]) common->join(*known_[unit]);
    common->raise(unit, time);
  }
  std::fill_n(known_.begin() + first, count, common);
}

void Clocks::fence(Agent unit) {
  const auto own = std::make_shared<Clock>();
  release(unit, *own);
  own->fence();
  known_[unit] = own;
}

} // namespace cube::ir
