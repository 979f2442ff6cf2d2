// The interpreter as a device. Work has finished, or has thrown, when the call that gives it
// returns.

#include "codegen/compile.hpp"
#include "codegen/targets.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/devices/backend.hpp"
#include "runtime/devices/check/scheduler.hpp"
#include "runtime/devices/cpu/host.hpp"

namespace cube::detail {
namespace {

std::byte* pointer(u64 address) { return std::bit_cast<std::byte*>(address); }

void mark_written(ir::Allocations& buffers, u64 address, std::size_t bytes) {
  if (bool* flags = buffers.written(address)) std::fill_n(flags, bytes, true);
}

struct CheckProgram final : Program {
  ir::Module module;
};

class CheckQueue final : public Queue {
public:
  CheckQueue(Backend& owner, ir::Allocations& buffers, std::mutex& running)
      : Queue(owner), buffers_(buffers), running_(running) {}

  void write(u64 address, const void* from, std::size_t bytes) override {
    std::memcpy(pointer(address), from, bytes);
    mark_written(buffers_, address, bytes);
  }

  void read(void* to, u64 address, std::size_t bytes) override {
    std::memcpy(to, pointer(address), bytes);
  }

  void clear(u64 address, std::size_t bytes) override {
    std::memset(pointer(address), 0, bytes);
    mark_written(buffers_, address, bytes);
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    std::memcpy(pointer(to), pointer(from), bytes);
    const bool* source = buffers_.written(from);
    if (source == nullptr) return mark_written(buffers_, to, bytes);
    if (bool* flags = buffers_.written(to)) std::copy_n(source, bytes, flags);
  }

  void launch(const Program& program, const Grid& grid, std::span<u64> slots) override {
    const std::scoped_lock lock(running_);
    const DefaultFloatMode mode;
    ir::Scheduler(*dynamic_cast<const CheckProgram&>(program).module.kernel, device.target,
                  {grid.count.x, grid.count.y, grid.count.z}, slots, buffers_)
        .run();
  }

private:
  ir::Allocations& buffers_;
  std::mutex& running_;
};

class Check final : public Backend {
public:
  explicit Check(std::string_view target_name) {
    // New memory must be seen to be unwritten.
    is_asynchronous = reuses_memory = false;
    // Each keeps its IR, which takes some 200 KB.
    kernels.capacity = 256;
    target = ir::target_named(target_name);
    model = "an interpreter that finds bugs in kernels";
  }

  Memory allocate(std::size_t bytes) override {
    const std::shared_ptr<ir::CheckedBytes> memory = buffers_.allocate(bytes);
    return {this, memory, std::bit_cast<u64>(memory->data()), bytes};
  }

  // What others write is not seen.
  void* expose(const Memory& memory) override {
    mark_written(buffers_, memory.address, memory.bytes);
    return pointer(memory.address);
  }

  std::shared_ptr<Queue> make_queue() override {
    return std::make_shared<CheckQueue>(*this, buffers_, running_);
  }

  std::unique_ptr<Program> load(const ir::Binary& /*binary*/, ir::Module module) override {
    auto program = std::make_unique<CheckProgram>();
    program->module = std::move(module);
    return program;
  }

private:
  ir::Allocations buffers_;
  /// Launches take turns, which is what makes the interpreter's atomics atomic.
  std::mutex running_;
};

} // namespace

std::unique_ptr<Backend> open_check(std::string_view target_name) {
  return std::make_unique<Check>(target_name);
}

} // namespace cube::detail
