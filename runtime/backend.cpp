#include "runtime/backend.hpp"

#include <chrono>

namespace cube::detail {
namespace {

struct ClockReading final : Marker {
  void sync() const override {}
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

std::shared_ptr<Queue> Backend::create_queue() {
  std::shared_ptr<Queue> queue = make_queue();
  const std::scoped_lock lock(mutex_);
  std::erase_if(queues_, [](const std::weak_ptr<Queue>& old) { return old.expired(); });
  queues_.push_back(queue);
  return queue;
}

void Backend::sync() {
  const auto queues = [&] {
    const std::scoped_lock lock(mutex_);
    return queues_;
  }();
  for (const std::weak_ptr<Queue>& entry : queues) {
    if (const auto queue = entry.lock()) queue->sync();
  }
}

} // namespace cube::detail
