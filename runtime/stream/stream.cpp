#include "runtime/graph/recording.hpp"
#include "runtime/tune/snapshot.hpp"

namespace cube {
namespace {

using detail::Recording;
using Span = detail::Arguments::Span;

void check_same_device(const detail::Backend& stream, const detail::Memory& memory,
                       const char* what) {
  if (memory.bytes == 0 || memory.device == &stream) return;
  throw Error(what + (" on " + stream.name) + " was given a buffer of " + memory.device->name +
              "; read it and upload it to this device");
}

/// Goes through the host's memory, a part at a time.
void copy_between_devices(const detail::Memory& from, const detail::Memory& to) {
  constexpr std::size_t most_bytes = std::size_t{16} << 20U;
  for (const detail::Backend* device : {from.device, to.device})
    Recording::refuse(*device, "a copy between devices");
  std::vector<std::byte> staged(std::min(from.bytes, most_bytes));
  for (std::size_t start = 0; start < from.bytes; start += staged.size()) {
    const std::size_t end = std::min(start + staged.size(), from.bytes);
    from.slice(start, end, 1).read(staged.data());
    to.slice(start, end, 1).write(staged.data(), end - start, 1);
  }
}

} // namespace

Device Stream::device() const { return detail::Handles::device(queue_->device); }

void* Stream::cuda_handle() const {
  if (queue_->device.target.backend != ir::TargetInfo::Backend::ptx)
    throw Error("a stream of " + queue_->device.name + " has no CUDA handle");
  return queue_->handle();
}

void* Stream::expose(const detail::Memory& memory) const {
  check_same_device(queue_->device, memory, "a pointer");
  Recording::refuse(queue_->device, "taking a pointer");
  if (memory.bytes == 0) return nullptr;
  void* first = queue_->device.expose(memory);
  const Span written{memory, true};
  queue_->device.ordering.give(*queue_, {{&written, 1}}, [] {});
  return first;
}

void Stream::sync() const {
  Recording::refuse(queue_->device, "waiting");
  detail::Ordering& ordering = queue_->device.ordering;
  const detail::Point end = ordering.end_of(*queue_);
  const unsigned bit = queue_->bit;
  queue_->device.pool.settle(bit == detail::shared_stream_bit ? 0 : u64{1} << bit,
                             [&] { queue_->sync(); });
  ordering.note_finished(end.progress);
  queue_->device.releases.collect();
  ordering.check(end);
}

void Stream::wait_for(const Stream& other) const {
  Recording::refuse(queue_->device, "waiting for a stream");
  if (&other.queue_->device == &queue_->device) {
    const detail::Point end = queue_->device.ordering.end_of(*other.queue_);
    queue_->wait_for(*other.queue_);
    queue_->device.ordering.note_awaited(*queue_, end.progress);
  } else {
    other.sync();
  }
}

void Stream::wait_for(const Event& event) const {
  Recording::refuse(queue_->device, "waiting for an event");
  if (event.device_ == &queue_->device) {
    queue_->wait_for(*event.marker_);
    queue_->device.ordering.note_awaited(*queue_, event.point_->progress);
  } else {
    event.sync();
  }
}

detail::Memory Stream::allocate(std::size_t count, std::size_t element_bytes) const {
  detail::Backend& owner = queue_->device;
  if (count == 0) return {&owner, nullptr, 0, 0};
  detail::Memory memory = owner.pool.take(owner.bytes_for(count, element_bytes), *queue_);
  detail::TuningSnapshot::made(memory);
  return memory;
}

Event Stream::record() const {
  Recording::refuse(queue_->device, "an event");
  auto end = std::make_shared<const detail::Point>(queue_->device.ordering.end_of(*queue_));
  return {queue_->device, std::move(end), queue_->record()};
}

void Stream::copy_bytes(const detail::Memory& from, const detail::Memory& to) const {
  if (from.device != &queue_->device) check_same_device(queue_->device, to, "a copy");
  if (from.bytes != to.bytes) {
    throw Error("a copy needs buffers of one size, not " + std::to_string(from.bytes) + " and " +
                std::to_string(to.bytes) + " bytes; use slice(begin, end)");
  }
  if (to.is_read_only) throw Error("a copy would write a buffer that was borrowed as read-only");
  if (from.overlaps(to)) {
    throw Error("a copy needs buffers that do not overlap; copy through a third one");
  }
  if (from.bytes == 0) return;
  if (from.device != to.device) return copy_between_devices(from, to);
  if (Recording* recording = Recording::active(*queue_)) return recording->copy(to, from);
  detail::TuningSnapshot::will_write(to);
  const std::array buffers{Span{from, false}, Span{to, true}};
  queue_->device.ordering.give(*queue_, {buffers},
                               [&] { queue_->copy(to.address, from.address, from.bytes); });
}

Graph Stream::capture(const std::function<void()>& work) const {
  return Graph(Recording::of(*queue_, work));
}

void Stream::replay(const Graph& graph) const { graph.recording_->replay(*queue_); }

void Event::sync() const {
  marker_->sync();
  device_->ordering.note_finished(point_->progress);
  device_->ordering.check(*point_);
}

bool Event::is_reached() const {
  if (!marker_->is_reached()) return false;
  device_->ordering.note_finished(point_->progress);
  return true;
}

double Event::seconds_since(const Event& earlier) const {
  if (earlier.device_ != device_) {
    throw Error("an event of " + device_->name + " cannot be timed from one of " +
                earlier.device_->name);
  }
  earlier.sync();
  sync();
  return marker_->seconds_since(*earlier.marker_);
}

} // namespace cube
