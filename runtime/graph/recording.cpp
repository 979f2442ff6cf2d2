#include "runtime/graph/recording.hpp"
#include "runtime/inspect/inspector.hpp"
#include "runtime/inspect/profile.hpp"
#include "runtime/launch/indirect.hpp"
#include "runtime/tune/snapshot.hpp"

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
  recording->drop_repeats();
  recording->prepared_ = queue.device.prepare(recording->steps_);
  return recording;
}

Recording* Recording::active(const Queue& queue) {
  if (!is_open(queue.device)) return nullptr;
  if (open->captured_ != &queue) throw Error("a capture takes work on its own stream alone");
  return open;
}

bool Recording::is_open(const Backend& device) {
  return open != nullptr && &open->device_ == &device;
}

void Recording::refuse(const Backend& device, const char* what) {
  if (!is_open(device)) return;
  throw Error(std::string(what) + " cannot be captured, since no work runs until the replay; do it "
                                  "before or after, and run tuned work once before");
}

void Recording::filled(const Memory& memory) {
  const bool is_ours = is_open(*memory.device);
  if (!is_ours && std::ranges::none_of(memory.device->queues(), &Queue::is_captured)) return;
  Queue& queue = queue_of(*memory.device->default_stream);
  const Memory original = memory.device->pool.take(memory.bytes, queue);
  queue.copy(original.address, memory.address, memory.bytes);
  queue.sync();
  if (is_ours) return open->copy(memory, original);
  Pool::forget_earlier(original);
  Pool::set_contents(memory, original);
}

void Recording::keep(const Memory& memory, bool writable) {
  if (memory.bytes != 0) buffers_.push_back({memory, writable});
}

// Each replay goes through these lists.
void Recording::drop_repeats() {
  const auto key = [](const Arguments::Span& span) {
    return std::tuple(span.memory.address, span.memory.bytes, span.memory.owner.get(),
                      span.writable);
  };
  std::ranges::sort(buffers_, {}, key);
  buffers_.erase(std::ranges::unique(buffers_, {}, key).begin(), buffers_.end());
  std::ranges::sort(programs_);
  programs_.erase(std::ranges::unique(programs_).begin(), programs_.end());
}

void Recording::launch(const std::shared_ptr<const Program>& program, const Grid& grid,
                       const Arguments& arguments) {
  for (const auto& [memory, writable] : arguments.buffers) keep(memory, writable);
  programs_.push_back(program);
  titles_.push_back(program->title);
  std::vector<u64> given = arguments.slots;
  if (program->assertions) {
    auto report = std::ranges::find(reports_, program->assertions, &Report::assertions);
    if (report == reports_.end()) {
      report = reports_.insert(
          report, std::make_shared<Report>(device_, program->assertions, /*in_graph=*/true));
    }
    given.push_back((*report)->address());
  }
  steps_.emplace_back(
      [code = program.get(), grid, given, maps = arguments.tensor_maps](Queue& queue) {
        llvm::SmallVector<u64, 32> slots(given.begin(), given.end());
        for (const auto& [slot, map] : maps) slots[slot] = std::bit_cast<u64>(&map);
        run_grid(queue, *code, grid, slots);
      });
}

void Recording::copy(const Memory& to, const Memory& from) {
  keep(to, true);
  keep(from, false);
  titles_.emplace_back("(copies in graphs)");
  steps_.emplace_back([target = to.address, source = from.address,
                       bytes = from.bytes](Queue& queue) { queue.copy(target, source, bytes); });
}

void Recording::replay(Queue& queue) const {
  if (&queue.device != &device_)
    throw Error("a Graph of " + device_.name + " cannot be replayed on " + queue.device.name);
  Inspector::note_replay(device_, programs_);
  if (Recording* outer = active(queue)) {
    llvm::append_range(outer->buffers_, buffers_);
    llvm::append_range(outer->programs_, programs_);
    llvm::append_range(outer->reports_, reports_);
    llvm::append_range(outer->steps_, steps_);
    llvm::append_range(outer->titles_, titles_);
    return;
  }
  for (const auto& [memory, writable] : buffers_)
    if (writable) TuningSnapshot::will_write(memory);
  device_.ordering.give(queue, {buffers_, programs_, reports_}, [&] {
    if (!is_profiling()) return prepared_(queue);
    for (std::size_t i = 0; i < steps_.size(); ++i)
      profiled(queue, titles_[i], [&] { steps_[i](queue); });
  });
}

} // namespace cube::detail
