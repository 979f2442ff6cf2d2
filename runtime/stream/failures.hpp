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

  /// Throws a failure within `limit` that `stream` has not heard of.
  void tell(StreamId stream, const Progress& limit);

  /// Whether a stream is the calling thread's. Another's stays owed a failure that is overheard.
  using IsOwn = llvm::function_ref<bool(StreamId)>;
  /// Throws a failure that has reached the streams that have `written` some memory.
  void tell_reader(const Progress& written, IsOwn is_own);
  /// Throws a failure that its own stream has not heard of, and counts the caller's streams as
  /// told.
  void tell_all(IsOwn is_own, bool overhears);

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
    bool is_overheard = false;

    /// Once its own stream has heard, it reaches no further one.
    [[nodiscard]] bool is_open() const { return is_owed.at(origin); }
    /// Gives whether it is news to one of these.
    bool tell(llvm::function_ref<bool(StreamId)> is_listening);
  };

  void drop_told();
  /// Throws the first for which `hear`, which notes who has heard, gives true.
  void tell_first(llvm::function_ref<bool(Failure&)> hear);

  std::map<StreamId, std::vector<Watch>> watches_;
  std::vector<Failure> failures_;
};

} // namespace cube::detail
