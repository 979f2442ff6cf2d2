#pragma once

// Vector clocks, which say what has to happen before what within a cluster.
//
// An agent is a unit, an mbarrier, or a queue of `mma_async`s or of TMA stores. Whatever an agent
// does is an event with the time of one counter. A unit's clock has, for each agent, a time before
// which all of that agent's events are ordered before the unit's next. Say unit 7 stores at time 3
// and then arrives at an mbarrier, which gives the barrier's clock {7: 4}. A unit that waits there
// joins that clock to its own, and 3 < 4 then shows that it may read what was stored.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace cube::ir {

using Agent = uint32_t;

struct Event {
  Agent agent = 0;
  uint32_t time = 0;
};

class Clock {
public:
  void join(const Clock& other);
  /// Adds the agent's events before `time`.
  void raise(Agent agent, uint32_t time);
  /// A proxy fence: TMA and wgmma follow all events so far.
  void fence() { fenced_ = seen_; }

  [[nodiscard]] bool has_seen(Event event) const { return has(seen_, event); }
  [[nodiscard]] bool has_fenced(Event event) const { return has(fenced_, event); }

private:
  using Times = std::vector<uint32_t>;

  static bool has(const Times& times, Event event) {
    return event.agent < times.size() && event.time < times[event.agent];
  }

  Times seen_;
  Times fenced_;
};

class Clocks {
public:
  /// The first agents are so many units. With none, only the time is kept.
  void start(unsigned units);
  Agent add_agent() { return agents_++; }

  [[nodiscard]] uint32_t now() const { return now_; }
  [[nodiscard]] Event event(Agent agent) const { return {agent, now_}; }
  /// Gives a time that all events so far are before, and no later one.
  uint32_t tick() { return ++now_; }

  [[nodiscard]] bool precedes(Event event, Agent unit) const {
    return event.agent == unit || (!known_.empty() && known_[unit]->has_seen(event));
  }
  /// Whether a proxy fence lies between the two as well.
  [[nodiscard]] bool is_fenced(Event event, Agent unit) const {
    return known_[unit]->has_fenced(event);
  }

  /// Adds to `clock` all that precedes the unit.
  void release(Agent unit, Clock& clock);
  /// Makes all of `clock` precede these units, which count from `first`.
  void acquire(Agent first, std::span<const uint32_t> units, const Clock& clock);
  /// A barrier among so many units.
  void meet(Agent first, unsigned count);
  void fence(Agent unit);

private:
  uint32_t now_ = 0;
  Agent agents_ = 0;
  /// Units that know the same share a clock.
  std::vector<std::shared_ptr<const Clock>> known_;
};

} // namespace cube::ir
