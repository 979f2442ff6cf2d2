#pragma once

// Who hears of a failed assertion: its own stream, and each one that has waited for that launch.
// Each hears once.

#include "runtime/stream/assertions.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <map>

namespace cube::detail {

/// One device's. It is not locked.
class Failures {
public:
  using Number = Progress::Number;
  using StreamId = Progress::StreamId;
  /// For work that others replay on streams of theirs, or whose stream is gone.
  static constexpr StreamId anyone = 0;

  /// The one that `stream` has used for a kernel, or null.
  std::shared_ptr<Report> report_of(StreamId stream, const Assertions& kernel);
  void watch(StreamId stream, Number work, const std::shared_ptr<Report>& report);
  /// Reads the reports of this work.
  void collect(const Progress& finished);
  /// Notes all that `stream` has been given or has waited for.
  void spread(StreamId stream, const Progress& progress);
  /// Its work has been collected.
  void remove(StreamId stream);

  [[nodiscard]] bool any() const { return !failures_.empty(); }

  /// Throws a failure that these streams have not heard of; with a `limit`, only one within that.
  void tell(llvm::function_ref<bool(StreamId)> is_listening, const Progress* limit = nullptr);
  /// Throws a failure that its own stream has not heard of, and counts all streams as told.
  void tell_all();

private:
  /// The failure is in one of the works from `first` to `last`. It is idle if there is none.
  struct Watch {
    std::shared_ptr<Report> report;
    Number first;
    Number last;
  };

  struct Failure {
    std::string message;
    StreamId origin;
    Number work;
    /// Whether each stream that it has reached has yet to hear of it.
    std::map<StreamId, bool> is_owed;

    /// Once its own stream has heard, it reaches no further one.
    [[nodiscard]] bool is_open() const { return is_owed.at(origin); }
  };

  void drop_told();

  std::map<StreamId, std::vector<Watch>> watches_;
  std::vector<Failure> failures_;
};

} // namespace cube::detail
