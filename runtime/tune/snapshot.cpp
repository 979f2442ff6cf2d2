#include "runtime/tune/snapshot.hpp"
#include "runtime/devices/backend.hpp"

namespace cube::detail {
namespace {

thread_local TuningSnapshot* innermost = nullptr;

void copy_now(const Memory& to, const Memory& from) {
  to.device->sync();
  Queue& queue = queue_of(*to.device->default_stream);
  queue.copy(to.address, from.address, from.bytes);
  queue.sync();
}

} // namespace

TuningSnapshot::TuningSnapshot() : outer_(std::exchange(innermost, this)) {}

TuningSnapshot::~TuningSnapshot() {
  innermost = outer_;
  try {
    restore();
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): the next call reports a lost device
  }
}

// Where copies overlap, the earliest has the caller's data.
void TuningSnapshot::restore() {
  for (const Saved& saved : llvm::reverse(saved_)) copy_now(saved.original, saved.copy);
}

void TuningSnapshot::will_write(const Memory& memory) {
  if (innermost == nullptr || memory.device == nullptr || memory.bytes == 0) return;
  const auto is_it = [&](const std::weak_ptr<void>& owner) {
    return !owner.owner_before(memory.owner) && !memory.owner.owner_before(owner);
  };
  const auto covers = [&](const Saved& saved) {
    const Memory& known = saved.original;
    return known.device == memory.device && known.address <= memory.address &&
           memory.address + memory.bytes <= known.address + known.bytes;
  };
  if (llvm::any_of(innermost->made_, is_it) || llvm::any_of(innermost->saved_, covers)) return;
  const Memory copy =
      memory.device->pool.take(memory.bytes, queue_of(*memory.device->default_stream));
  copy_now(copy, memory);
  innermost->saved_.push_back({memory, copy});
}

bool TuningSnapshot::is_on() { return innermost != nullptr; }

void TuningSnapshot::made(const Memory& memory) {
  if (innermost != nullptr) innermost->made_.emplace_back(memory.owner);
}

} // namespace cube::detail
