#include "runtime/stream/ordering.hpp"
#include "runtime/devices/backend.hpp"

namespace cube::detail {
namespace {

thread_local u64 works_given = 0;

Progress progress_of(const Track& track) {
  Progress progress = track.awaited;
  progress.raise(track.id, track.given);
  return progress;
}

/// The last of `other`'s work that `work` must follow.
Progress::Number last_conflict(const Track& other, const Work& work) {
  Progress::Number last = 0;
  for (const auto& [memory, writable] : work.buffers) {
    if (memory.bytes == 0) continue;
    last =
        std::max({last, other.writes.last_on(memory), writable ? other.reads.last_on(memory) : 0});
  }
  return last;
}

} // namespace

void Ordering::add(const std::shared_ptr<Queue>& queue) {
  const std::scoped_lock lock(mutex_);
  queue->track = &tracks_.emplace_back(Track{.queue = queue, .id = ++last_id_});
  has_several_ = tracks_.size() > 1;
}

void Ordering::remove(Queue& queue) {
  note_finished(end_of(queue).progress);
  const std::scoped_lock lock(mutex_);
  const Progress::StreamId id = queue.track->id;
  failures_.remove(id);
  tracks_.remove_if([&](const Track& track) { return track.id == id; });
  for (Track& track : tracks_) track.awaited.forget(id);
  has_several_ = tracks_.size() > 1;
}

u64 Ordering::given_by_thread() { return works_given; }

// Work is noted once the queue has it, so that whoever finds it there can wait for it.
void Ordering::give(Queue& queue, const Work& work, llvm::function_ref<void()> enqueue) {
  const bool is_captured = queue.is_borrowed && queue.is_captured();
  for (const auto& [memory, writable] : work.buffers) {
    if (memory.bytes == 0) continue;
    Pool::use(memory, queue);
    if (is_captured) queue.hold(memory);
  }
  if (has_several_) wait_for_conflicts(queue, work);
  ++works_given;
  enqueue();
  if (is_captured) return note_captured(work);
  if (queue.device.is_asynchronous || has_several_ || !work.reports.empty())
    note_given(queue, work);
}

void Ordering::wait_for_conflicts(Queue& queue, const Work& work) {
  llvm::SmallVector<std::pair<std::shared_ptr<Queue>, Progress>, 2> others;
  {
    const std::scoped_lock lock(mutex_);
    Track& own = *queue.track;
    for (const Track& other : tracks_) {
      // Finished work needs no waiting, but passes its failure on.
      const Progress::Number settled =
          std::max(own.awaited.of(other.id), failures_.any() ? 0 : other.finished);
      if (&other == &own || other.given <= settled) continue;
      const Progress::Number last = last_conflict(other, work);
      if (last <= settled) continue;
      if (last > other.finished) {
        others.emplace_back(other.queue, progress_of(other));
      } else {
        follow(own, other.awaited);
        own.awaited.raise(other.id, last);
      }
    }
  }
  for (const auto& [other, progress] : others) {
    queue.wait_for(*other);
    note_awaited(queue, progress);
  }
}

void Ordering::note_given(Queue& queue, const Work& work) {
  const std::scoped_lock lock(mutex_);
  Track& own = *queue.track;
  ++own.given;
  own.thread = std::this_thread::get_id();
  for (const auto& [memory, writable] : work.buffers)
    if (memory.bytes != 0) (writable ? own.writes : own.reads).add(memory, own.given, own.finished);
  for (const std::shared_ptr<Report>& report : work.reports)
    failures_.watch(own.id, own.given, report);
  if (queue.device.is_asynchronous) return;
  own.finished = own.given;
  if (!work.reports.empty()) failures_.collect(progress_of(own));
}

void Ordering::note_captured(const Work& work) {
  const std::scoped_lock lock(mutex_);
  captured_.insert(work.programs.begin(), work.programs.end());
  for (const std::shared_ptr<Report>& report : work.reports)
    failures_.watch(Failures::anyone, 0, report);
}

std::shared_ptr<Report> Ordering::report_for(Queue& queue,
                                             const std::shared_ptr<const Assertions>& kernel) {
  const Progress::StreamId stream = queue.is_captured() ? Failures::anyone : queue.track->id;
  {
    const std::scoped_lock lock(mutex_);
    if (std::shared_ptr<Report> used = failures_.report_of(stream, *kernel)) return used;
  }
  return std::make_shared<Report>(queue.device, kernel, /*in_graph=*/false);
}

Point Ordering::end_of(const Queue& queue) {
  const std::scoped_lock lock(mutex_);
  return {queue.track->id, progress_of(*queue.track)};
}

Progress Ordering::end_of_all() {
  const std::scoped_lock lock(mutex_);
  Progress all;
  for (const Track& track : tracks_) all.raise(track.id, track.given);
  return all;
}

void Ordering::follow(Track& track, const Progress& progress) {
  for (const Track& other : tracks_) {
    if (const Progress::Number number = progress.of(other.id); number != 0 && &other != &track)
      track.awaited.raise(other.id, number);
  }
}

void Ordering::note_awaited(Queue& queue, const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  follow(*queue.track, progress);
}

void Ordering::note_finished(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  failures_.collect(progress);
  for (Track& track : tracks_) track.finished = std::max(track.finished, progress.of(track.id));
}

void Ordering::spread_failures() {
  if (!failures_.any()) return;
  for (const Track& track : tracks_) failures_.spread(track.id, track.awaited);
}

// All threads share the default stream, which is the first.
bool Ordering::is_callers(Progress::StreamId stream) const {
  const auto track = std::ranges::find(tracks_, stream, &Track::id);
  return track == tracks_.begin() || track == tracks_.end() ||
         track->thread == std::this_thread::get_id();
}

void Ordering::check(const Point& point) {
  const std::scoped_lock lock(mutex_);
  spread_failures();
  failures_.tell(point.stream, point.progress);
}

// Memory that no stream has written concerns all of the caller's.
void Ordering::check(const Memory& memory) {
  const std::scoped_lock lock(mutex_);
  if (!failures_.any()) return;
  spread_failures();
  Progress written;
  bool is_written = false;
  for (const Track& track : tracks_) {
    const Progress::Number last = track.writes.last_on(memory);
    written.raise(track.id, last);
    is_written |= last != 0;
  }
  const auto is_own = std::bind_front(&Ordering::is_callers, this);
  is_written ? failures_.tell_reader(written, is_own)
             : failures_.tell_all(is_own, /*overhears=*/false);
}

void Ordering::check_all() {
  const std::scoped_lock lock(mutex_);
  spread_failures();
  failures_.tell_all(std::bind_front(&Ordering::is_callers, this), /*overhears=*/true);
}

} // namespace cube::detail
