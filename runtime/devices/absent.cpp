// Stands for a device that is not here, so that `inspect` can follow the host's code to its
// kernels. Its buffers are only addresses, and nothing runs.

#include "ir/trace/trace.hpp"
#include "runtime/devices/backend.hpp"
#include "runtime/devices/cpu/threads.hpp"

#include <atomic>

namespace cube::detail {
namespace {

[[noreturn]] void refuse_contents(const Backend& device) {
  throw Error("nothing runs while work is inspected for the target " + device.target.name +
              ", so its buffers have no contents; inspect that work on a Device");
}

class AbsentQueue final : public Queue {
public:
  using Queue::Queue;

  void write(u64 /*address*/, const void* /*from*/, std::size_t /*bytes*/) override {}
  void read(void* /*to*/, u64 /*address*/, std::size_t /*bytes*/) override {
    refuse_contents(device);
  }
  void clear(u64 /*address*/, std::size_t /*bytes*/) override {}
  void copy(u64 /*to*/, u64 /*from*/, std::size_t /*bytes*/) override {}
  void launch(const Program& /*program*/, const Grid& /*grid*/, std::span<u64> /*slots*/) override {
  }
};

class Absent final : public Backend {
public:
  explicit Absent(const ir::TargetInfo& like) {
    is_asynchronous = false;
    is_absent = true;
    target = like;
    model = "no device";
    if (target.backend == ir::TargetInfo::Backend::host)
      target.features.processors = thread_count();
  }

  Memory allocate(std::size_t bytes) override {
    return {this, std::make_shared<char>(), next_.fetch_add(llvm::alignTo(bytes, alignment)),
            bytes};
  }

  std::pair<Memory, void*> allocate_pinned(std::size_t /*bytes*/) override {
    refuse_contents(*this);
  }

  void* expose(const Memory& /*memory*/) override { refuse_contents(*this); }

  std::unique_ptr<Program> load(const ir::Binary& /*binary*/, ir::Module /*module*/) override {
    return std::make_unique<Program>();
  }

private:
  static constexpr u64 alignment = 256;

  std::shared_ptr<Queue> make_queue() override { return std::make_shared<AbsentQueue>(*this); }

  /// Above the host's addresses, which may be borrowed.
  std::atomic<u64> next_ = u64{1} << 57U;
};

} // namespace

std::unique_ptr<Backend> open_absent(const ir::TargetInfo& target) {
  return std::make_unique<Absent>(target);
}

} // namespace cube::detail
