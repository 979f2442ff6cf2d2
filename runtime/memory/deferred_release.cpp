#include "runtime/memory/deferred_release.hpp"

namespace cube::detail {

void DeferredRelease::keep(std::shared_ptr<const void> owner, Streams users) noexcept {
  if (users == 0 || !device_.is_asynchronous) return;
  Kept kept{std::move(owner), users, {}};
  mark(kept);
  {
    const std::scoped_lock lock(mutex_);
    kept_.push_back(std::move(kept));
  }
  sweep(/*is_thorough=*/false);
}

void DeferredRelease::drop_later(std::shared_ptr<const void> owner) noexcept {
  const std::scoped_lock lock(mutex_);
  kept_.push_back({std::move(owner), 0, {}});
}

// A stream that is gone has finished, and a device that is lost runs nothing more.
void DeferredRelease::mark(Kept& kept) noexcept {
  const Streams users = std::exchange(kept.unmarked, 0);
  if (users == 0) return;
  for (const std::shared_ptr<Queue>& queue : device_.queues()) {
    const Streams own = Streams{1} << queue->bit;
    try {
      if ((users & own) != 0) kept.markers.push_back(queue->record());
    } catch (const Error&) {
      if (queue->is_captured()) kept.unmarked |= own;
    }
  }
}

bool DeferredRelease::is_due(Kept& kept) noexcept {
  mark(kept);
  try {
    return kept.unmarked == 0 && std::ranges::all_of(kept.markers, &Marker::is_reached);
  } catch (const Error&) {
    return true;
  }
}

// An owner's destructor may come back here, so none runs under the lock.
void DeferredRelease::sweep(bool is_thorough) noexcept {
  std::list<Kept> taken;
  {
    const std::scoped_lock lock(mutex_);
    taken.swap(kept_);
  }
  if (is_thorough) {
    taken.remove_if([&](Kept& kept) { return is_due(kept); });
  } else {
    while (!taken.empty() && is_due(taken.front())) taken.pop_front();
  }
  const std::scoped_lock lock(mutex_);
  kept_.splice(kept_.begin(), taken);
}

} // namespace cube::detail
