// The CPU as a device. Work has finished when the call that gives it returns, which is one valid
// order for any number of streams.

#include "codegen/host/host.hpp"
#include "codegen/targets.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/devices/backend.hpp"
#include "runtime/devices/cpu/host.hpp"
#include "runtime/devices/cpu/loader.hpp"
#include "runtime/devices/cpu/threads.hpp"
#include "runtime/process/settings.hpp"

#include <llvm/TargetParser/Host.h>

namespace cube::detail {
namespace {

void* pointer(u64 address) { return std::bit_cast<void*>(address); }

struct CpuProgram final : Program {
  std::shared_ptr<void> code;
  ir::HostEntry* entry = nullptr;
  std::size_t scratch_bytes = 0;
  std::size_t shared_bytes = 0;
};

void* thread_scratch(std::size_t bytes) {
  thread_local std::shared_ptr<void> memory;
  thread_local std::size_t capacity = 0;
  if (bytes > capacity) {
    memory = allocate_host(bytes, "cpu");
    capacity = bytes;
  }
  return memory.get();
}

class CpuQueue final : public Queue {
public:
  using Queue::Queue;

  void write(u64 address, const void* from, std::size_t bytes) override {
    copy(address, std::bit_cast<u64>(from), bytes);
  }
  void read(void* to, u64 address, std::size_t bytes) override {
    copy(std::bit_cast<u64>(to), address, bytes);
  }

  void clear(u64 address, std::size_t bytes) override {
    in_parallel(bytes, bytes_per_task,
                [&](u64 begin, u64 end) { std::memset(pointer(address + begin), 0, end - begin); });
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    in_parallel(bytes, bytes_per_task, [&](u64 begin, u64 end) {
      std::memcpy(pointer(to + begin), pointer(from + begin), end - begin);
    });
  }

  void launch(const Program& program, const Grid& grid, std::span<u64> slots) override {
    const auto& code = static_cast<const CpuProgram&>(program); // NOLINT(*-static-cast-downcast)
    const std::array count{grid.count.x, grid.count.y, grid.count.z};
    in_parallel(u64{count[0]} * count[1] * count[2], 1, [&](u64 first, u64 last) {
      const DefaultFloatMode mode;
      auto* scratch =
          static_cast<std::byte*>(thread_scratch(code.scratch_bytes + code.shared_bytes));
      code.entry(slots.data(), count.data(), first, last, scratch, scratch + code.scratch_bytes);
    });
  }

private:
  static constexpr u64 bytes_per_task = u64{1} << 20U;
};

/// This CPU, or the older kind that `CUBE_CPU_TARGET` names.
ir::TargetInfo chosen_target() {
  ir::TargetInfo best = ir::target_named("host");
  const std::string name = setting("CUBE_CPU_TARGET");
  if (name.empty()) return best;
  ir::TargetInfo chosen = ir::target_named(name);
  if (chosen.triple != best.triple || chosen.features.plane_dim > best.features.plane_dim ||
      (chosen.has_bf16_dot && !best.has_bf16_dot) || (chosen.has_amx && !best.has_amx)) {
    throw Error("CUBE_CPU_TARGET is " + name + ", which this CPU cannot run");
  }
  return chosen;
}

class Cpu final : public Backend {
public:
  Cpu() {
    is_asynchronous = false;
    target = chosen_target();
    target.features.processors = thread_count();
    model =
        llvm::formatv("{0}, {1} threads", llvm::sys::getHostCPUName(), target.features.processors);
  }

  Memory allocate(std::size_t bytes) override {
    const std::shared_ptr<void> memory = allocate_host(bytes, "cpu");
    return {this, memory, std::bit_cast<u64>(memory.get()), bytes};
  }

  std::shared_ptr<Queue> make_queue() override { return std::make_shared<CpuQueue>(*this); }

  QueueWork prepare(std::span<const QueueWork> steps) override {
    QueueWork all = Backend::prepare(steps);
    if (steps.size() < 2 || thread_count() == 1) return all;
    return [all](Queue& queue) { with_threads_awake([&] { all(queue); }); };
  }

  std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module /*module*/) override {
    auto program = std::make_unique<CpuProgram>();
    program->code = load_object(binary.bytes, binary.entry);
    // NOLINTNEXTLINE(*-reinterpret-cast): the linker gives an untyped address
    program->entry = reinterpret_cast<ir::HostEntry*>(program->code.get());
    program->scratch_bytes =
        llvm::alignTo(binary.scratch_bytes + ir::shared_margin, host_alignment);
    program->shared_bytes = binary.shared_bytes + ir::shared_margin;
    return program;
  }
};

} // namespace

std::unique_ptr<Backend> open_cpu() { return std::make_unique<Cpu>(); }

} // namespace cube::detail
