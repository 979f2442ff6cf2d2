#include "runtime/devices/backend.hpp"

#include <chrono>

#include <sys/uio.h>
#include <unistd.h>

namespace cube::detail {
namespace {

struct ClockReading final : Marker {
  void sync() const override {}
  [[nodiscard]] bool is_reached() const override { return true; }
  [[nodiscard]] double seconds_since(const Marker& earlier) const override {
    return std::chrono::duration<double>(time - dynamic_cast<const ClockReading&>(earlier).time)
        .count();
  }

  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

} // namespace

std::shared_ptr<Marker> Queue::record() { return std::make_shared<ClockReading>(); }

SharedWord Backend::allocate_report() {
  auto* word = new u64(0);
  return {word, std::bit_cast<u64>(word)};
}

std::pair<Memory, void*> Backend::allocate_pinned(std::size_t bytes) {
  const Memory memory = allocate(bytes);
  queue_of(*default_stream).clear(memory.address, bytes);
  return {memory, std::bit_cast<void*>(memory.address)};
}

// The kernel reads both ends for us, where a read of our own could end the process.
u64 Backend::reach(const void* first, std::size_t bytes) {
  const auto address = std::bit_cast<u64>(first);
  for (const u64 end : {address, address + bytes - 1}) {
    char byte = 0;
    const iovec to{&byte, 1};
    const iovec from{std::bit_cast<void*>(end), 1};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT) {
      throw Error(
          name + " cannot borrow these " + std::to_string(bytes) +
          " bytes, since they are not all in the host's memory; borrow a GPU's on that GPU");
    }
  }
  return address;
}

std::shared_ptr<Queue> Backend::borrow_queue(void* /*handle*/) {
  throw Error("only a CUDA device can borrow a stream, and this is " + name +
              "; use create_stream()");
}

QueueWork Backend::prepare(std::span<const QueueWork> steps) {
  return [steps](Queue& queue) {
    for (const QueueWork& step : steps) step(queue);
  };
}

// A queue stays in the list until its work has finished, so that others can wait for that.
std::shared_ptr<Queue> Backend::enlist(const std::shared_ptr<Queue>& queue) {
  {
    const std::scoped_lock lock(mutex_);
    u64 taken = 0;
    for (const std::shared_ptr<Queue>& other : queues_) taken |= u64{1} << other->bit;
    queue->bit = std::min(static_cast<unsigned>(std::countr_one(taken)), shared_stream_bit);
    queues_.push_back(queue);
  }
  ordering.add(queue);
  const auto drop = [this](Queue* dropped) {
    try {
      dropped->sync();
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): the next call reports a lost device
    }
    ordering.remove(*dropped);
    const std::scoped_lock lock(mutex_);
    std::erase_if(queues_, [&](const auto& listed) { return listed.get() == dropped; });
  };
  return {queue.get(), drop};
}

std::vector<std::shared_ptr<Queue>> Backend::queues() {
  const std::scoped_lock lock(mutex_);
  return queues_;
}

void Backend::sync() {
  const Progress given = ordering.end_of_all();
  pool.settle(~Streams{0}, [&] {
    for (const std::shared_ptr<Queue>& queue : queues()) queue->sync();
  });
  ordering.note_finished(given);
  releases.collect();
}

std::size_t Backend::bytes_for(std::size_t count, std::size_t element_bytes) const {
  if (count > PTRDIFF_MAX / element_bytes)
    throw Error(name + " is out of memory: " + std::to_string(count) + " elements were asked for");
  return count * element_bytes;
}

} // namespace cube::detail
