#pragma once

// Streams order themselves. Each remembers the bytes that its work has read and written. New work
// that conflicts with another stream's waits for that stream, unless it has waited for that work
// already or the host has.

#include "runtime/launch/arguments.hpp"
#include "runtime/stream/failures.hpp"
#include "runtime/stream/footprint.hpp"

#include <atomic>
#include <list>
#include <set>
#include <span>
#include <thread>

namespace cube::detail {

class Program;
class Queue;

/// What a launch, a copy or a replay uses.
struct Work {
  std::span<const Arguments::Span> buffers;
  std::span<const std::shared_ptr<const Program>> programs = {};
  std::span<const std::shared_ptr<Report>> reports = {};
};

/// What `Ordering` knows of a queue.
struct Track {
  std::shared_ptr<Queue> queue;
  Progress::StreamId id = 0;
  /// The number of its last work, and of the last that the host knows to have finished.
  Progress::Number given = 0;
  Progress::Number finished = 0;
  /// The others' work that it has waited for.
  Progress awaited = {};
  Footprint reads = {};
  Footprint writes = {};
  /// Who gave it work last.
  std::thread::id thread = std::this_thread::get_id();
};

/// A point in a stream's work.
struct Point {
  Progress::StreamId stream;
  Progress progress;
};

/// One device's.
class Ordering {
public:
  void add(const std::shared_ptr<Queue>& queue);
  /// Its work has finished.
  void remove(Queue& queue);

  /// Calls `enqueue`, which gives `queue` the work, after what it conflicts with.
  void give(Queue& queue, const Work& work, llvm::function_ref<void()> enqueue);
  /// How often this thread has called `give`.
  static u64 given_by_thread();
  /// For a launch on `queue` of a kernel with assertions.
  std::shared_ptr<Report> report_for(Queue& queue, const std::shared_ptr<const Assertions>& kernel);

  /// After all that `queue` has been given or has waited for.
  Point end_of(const Queue& queue);
  Progress end_of_all();
  /// Notes that `queue` has waited for this work.
  void note_awaited(Queue& queue, const Progress& progress);
  /// Notes that the host has.
  void note_finished(const Progress& progress);

  /// These throw a failed assertion that has finished: before a point; that reaches one who reads
  /// this memory; on any stream.
  void check(const Point& point);
  void check(const Memory& memory);
  void check_all();

private:
  void wait_for_conflicts(Queue& queue, const Work& work);
  void note_given(Queue& queue, const Work& work);
  void note_captured(const Work& work);
  void spread_failures();
  [[nodiscard]] bool is_callers(Progress::StreamId stream) const;
  void follow(Track& track, const Progress& progress);

  std::mutex mutex_;
  std::list<Track> tracks_;
  std::atomic<bool> has_several_ = false;
  Progress::StreamId last_id_ = Failures::anyone;
  Failures failures_;
  /// In others' graphs, whose end is not known.
  std::set<std::shared_ptr<const Program>> captured_;
};

} // namespace cube::detail
