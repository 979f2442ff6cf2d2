#include "runtime/recording.hpp"
#include "runtime/profile.hpp"
#include "runtime/trial.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace cube::detail {
namespace {

thread_local Recording* open = nullptr;

} // namespace

std::shared_ptr<const Recording> Recording::of(Queue& queue, const std::function<void()>& work) {
  if (open != nullptr) throw Error("a capture cannot begin inside another; replay its Graph there");
  const auto recording = std::make_shared<Recording>(queue);
  {
    const llvm::SaveAndRestore opened(open, recording.get());
    work();
  }
  recording->prepared_ = queue.device.prepare(recording->steps_);
  return recording;
}

Recording* Recording::active(const Queue& queue) {
  if (open == nullptr || &open->device_ != &queue.device) return nullptr;
  if (open->captured_ != &queue) throw Error("a capture takes work on its own stream alone");
  return open;
}

void Recording::refuse(const Backend& device, const char* what) {
  if (open == nullptr || &open->device_ != &device) return;
  throw Error(std::string(what) + " cannot be captured, since no work runs until the replay; do it "
                                  "before or after, and run tuned work once before");
}

void Recording::filled(const Memory& memory) {
  if (open == nullptr || &open->device_ != memory.device) return;
  Queue& queue = queue_of(*memory.device->default_stream);
  const Memory original = memory.device->pool.take(memory.bytes, queue);
  queue.copy(original.address, memory.address, memory.bytes);
  queue.sync();
  open->copy(memory, original);
}

void Recording::keep(const Memory& memory, bool writable) {
  if (memory.bytes != 0) buffers_.push_back({memory, writable});
}

void Recording::launch(const Program& program, const Grid& grid, const Arguments& arguments) {
  for (const auto& [memory, writable] : arguments.buffers) keep(memory, writable);
  steps_.emplace_back(
      [&program, grid, given = arguments.slots, maps = arguments.tensor_maps](Queue& queue) {
        llvm::SmallVector<u64, 32> slots(given.begin(), given.end());
        for (const auto& [slot, map] : maps) slots[slot] = std::bit_cast<u64>(&map);
        queue.launch(program, grid, slots);
      });
}

void Recording::copy(const Memory& to, const Memory& from) {
  keep(to, true);
  keep(from, false);
  steps_.emplace_back([target = to.address, source = from.address,
                       bytes = from.bytes](Queue& queue) { queue.copy(target, source, bytes); });
}

void Recording::replay(Queue& queue) const {
  if (&queue.device != &device_)
    throw Error("a Graph of " + device_.name + " cannot be replayed on " + queue.device.name);
  if (Recording* outer = active(queue)) {
    llvm::append_range(outer->buffers_, buffers_);
    llvm::append_range(outer->steps_, steps_);
    return;
  }
  for (const auto& [memory, writable] : buffers_) {
    if (writable) Trial::will_write(memory);
    Pool::use(memory, queue);
  }
  profiled(queue, "(graphs)", [&] { prepared_(queue); });
}

} // namespace cube::detail
