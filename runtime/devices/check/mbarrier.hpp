#pragma once

#include "ir/dialect.hpp"
#include "runtime/devices/check/clocks.hpp"

namespace cube::ir {

/// An mbarrier's counts, and what its phases order. A copy lands as soon as it starts, but precedes
/// only those who have waited for its phase.
class Mbarrier {
public:
  /// An operation, and the unit of a cube that ran it.
  struct Call {
    Operation* op = nullptr;
    uint64_t cube = 0;
    uint32_t unit = 0;
  };

  Mbarrier(Clocks& clocks, uint32_t arrivals)
      : clocks_(&clocks), agent_(clocks.add_agent()), arrivals_(arrivals) {}

  /// Gives false if the phase has had all its arrivals.
  [[nodiscard]] bool arrive(Agent unit);
  void expect(const Call& call, uint64_t bytes);
  /// The event of a copy that starts now.
  [[nodiscard]] Event copy_event() const { return clocks_->event(agent_); }
  void land(const Call& copy, uint64_t bytes);
  /// For bytes that the unit has copied itself.
  void complete(const Call& copy, Agent unit, uint64_t bytes);

  /// Whether a wait for this phase returns. Only the lowest bit counts.
  [[nodiscard]] bool has_ended(uint64_t phase) const { return (phase ^ phase_) % 2 != 0; }
  /// Whether the unit's wait could have returned two phases earlier, on that bit.
  [[nodiscard]] bool could_return_early(Agent unit) const;
  /// What a wait that returns now acquires.
  const Clock& finish_wait();

  [[nodiscard]] uint64_t phase() const { return phase_; }
  /// Whether all arrivals have come, and the phase goes on only because of its bytes.
  [[nodiscard]] bool waits_for_bytes() const { return open_.arrivals.size() == arrivals_; }
  [[nodiscard]] bool has_too_many_bytes() const { return waits_for_bytes() && landed_ > expected_; }
  /// `phase 2 has had 1 of 1 arrivals, and 512 of 1024 bytes`.
  [[nodiscard]] std::string counts() const;
  /// The call that set this phase's bytes, or else its last copy.
  [[nodiscard]] const Call& byte_counter() const { return expected_ != 0 ? expectation_ : copy_; }
  /// The last copy, unless a unit has waited for it.
  [[nodiscard]] const Call* unawaited_copy() const {
    return awaited_phases_ < copied_phases_ ? &copy_ : nullptr;
  }

private:
  struct Phase {
    std::vector<Event> arrivals;
    bool has_bytes = false;
    Event end;
  };

  void end_if_complete();

  Clocks* clocks_;
  Agent agent_;
  uint32_t arrivals_;
  uint64_t phase_ = 0;
  uint64_t expected_ = 0;
  uint64_t landed_ = 0;
  Phase open_;
  Phase last_;
  Phase before_last_;
  /// What all arrivals have released, and those up to the end of the last phase.
  Clock released_;
  Clock ended_;
  Call expectation_;
  Call copy_;
  uint64_t copied_phases_ = 0;
  uint64_t awaited_phases_ = 0;
};

} // namespace cube::ir
