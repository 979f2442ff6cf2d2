#include "runtime/devices/vulkan/queue.hpp"
#include "ir/report.hpp"
#include "runtime/devices/vulkan/commands.hpp"
#include "runtime/devices/vulkan/copy.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/launch/grid_parts.hpp"
#include "runtime/launch/print.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace cube::detail::vulkan {
namespace {

constexpr VkDeviceSize staging_bytes = VkDeviceSize{16} << 20U;
/// The most that one command can write in line.
constexpr size_t update_bytes = 65536;

struct Timestamp final : Marker {
  explicit Timestamp(const Context& owner) : context(owner) {
    if (context.timestamp_bits == 0) throw Error(context.target.name + " lacks timestamps");
    auto info = empty<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    info.queryType = VK_QUERY_TYPE_TIMESTAMP;
    info.queryCount = 1;
    context.check(vkCreateQueryPool(context.device, &info, nullptr, &query), "record an event");
  }
  ~Timestamp() override { vkDestroyQueryPool(context.device, query, nullptr); }
  Timestamp(const Timestamp&) = delete;
  Timestamp& operator=(const Timestamp&) = delete;

  void sync() const override { timeline->wait(batch); }
  [[nodiscard]] bool is_reached() const override { return timeline->reached() >= batch; }

  [[nodiscard]] double seconds_since(const Marker& earlier) const override {
    const u64 passed = ticks() - dynamic_cast<const Timestamp&>(earlier).ticks();
    return static_cast<double>(llvm::SignExtend64(passed, context.timestamp_bits)) *
           context.seconds_per_tick;
  }

  [[nodiscard]] u64 ticks() const {
    u64 value = 0;
    context.check(vkGetQueryPoolResults(context.device, query, 0, 1, sizeof value, &value,
                                        sizeof value,
                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                  "read an event's time");
    return value;
  }

  const Context& context;
  VkQueryPool query = VK_NULL_HANDLE;
  std::shared_ptr<const Timeline> timeline;
  u64 batch = 0;
};

class VulkanQueue final : public Queue {
public:
  VulkanQueue(Backend& owner, Gpu& gpu) : Queue(owner), gpu_(gpu), commands_(gpu.context) {
    gpu.heap.watch(commands_.timeline());
  }
  VulkanQueue(const VulkanQueue&) = delete;
  VulkanQueue& operator=(const VulkanQueue&) = delete;

  ~VulkanQueue() override {
    try {
      finish();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the next call reports a loss
    }
  }

  void write(u64 address, const void* from, std::size_t bytes) override {
    const std::unique_lock lock = locked();
    for (std::size_t done = 0; done < bytes; done += staging_bytes) {
      const VkDeviceSize part = std::min(staging_bytes, bytes - done);
      std::memcpy(staging().mapped, static_cast<const char*>(from) + done, part);
      transfer(gpu_.heap.locate(address + done), {staging().buffer, 0}, part);
      finish();
    }
  }

  void read(void* to, u64 address, std::size_t bytes) override {
    const std::unique_lock lock = locked();
    for (std::size_t done = 0; done < bytes; done += staging_bytes) {
      const VkDeviceSize part = std::min(staging_bytes, bytes - done);
      transfer({staging().buffer, 0}, gpu_.heap.locate(address + done), part);
      finish();
      std::memcpy(static_cast<char*>(to) + done, staging().mapped, part);
    }
  }

  /// Only whole allocations are cleared, and those end on a word.
  void clear(u64 address, std::size_t bytes) override {
    const std::unique_lock lock = locked();
    const auto [buffer, offset] = gpu_.heap.locate(address);
    vkCmdFillBuffer(commands_.next(), buffer, offset, llvm::alignTo(bytes, 4), 0);
    finish();
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    const std::unique_lock lock = locked();
    constexpr u64 least_for_kernel = u64{1} << 20U;
    // The kernel's offsets have 32 bits.
    const u64 most_cubes =
        std::min<u64>(device.target.max_cube_count[0], INT32_MAX / copy_bytes_per_cube);
    u64 done = 0;
    while ((to | from) % copy_alignment == 0 && bytes - done >= least_for_kernel) {
      const u64 cubes = std::min(most_cubes, (bytes - done) / copy_bytes_per_cube);
      slots_.assign({to + done, from + done});
      dispatch(gpu_.copier(), {static_cast<u32>(cubes), 1, 1});
      done += cubes * copy_bytes_per_cube;
    }
    if (done < bytes)
      transfer(gpu_.heap.locate(to + done), gpu_.heap.locate(from + done), bytes - done);
    commands_.submit_if_due(replays_ != 0);
  }

  void launch(const Program& program, const Grid& grid, std::span<u64> slots) override {
    const auto& pipeline = static_cast<const Pipeline&>(program); // NOLINT(*-static-cast-downcast)
    const std::unique_lock lock = locked();
    slots_.assign(slots.begin(), slots.end());
    if (pipeline.first_format) slots_.insert(slots_.end(), {log().address, *pipeline.first_format});
    slots_.insert(slots_.end(), {0, gpu_.spare->address});
    const std::size_t given = slots_.size();
    for_each_part(grid.count, device.target, [&](const GridPart& part) {
      slots_.resize(given);
      slots_.insert(slots_.end(), part.slots.begin(), part.slots.end());
      dispatch(pipeline, part.cubes);
    });
    commands_.submit_if_due(replays_ != 0);
  }

  void wait_for(Queue& other) override {
    auto& source = dynamic_cast<VulkanQueue&>(other);
    if (&source == this) return;
    check_driver();
    const std::scoped_lock lock(mutex_, source.mutex_);
    commands_.wait_for(source.commands_.timeline(), source.commands_.submit());
  }

  void wait_for(const Marker& marker) override {
    const auto& stamp = dynamic_cast<const Timestamp&>(marker);
    const std::unique_lock lock = locked();
    if (stamp.timeline != commands_.timeline()) commands_.wait_for(stamp.timeline, stamp.batch);
  }

  std::shared_ptr<Marker> record() override {
    const auto stamp = std::make_shared<Timestamp>(gpu_.context);
    const std::unique_lock lock = locked();
    VkCommandBuffer commands = commands_.next();
    vkCmdResetQueryPool(commands, stamp->query, 0, 1);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamp->query, 0);
    commands_.keep(stamp);
    stamp->timeline = commands_.timeline();
    stamp->batch = commands_.submit();
    return stamp;
  }

  void sync() override {
    const std::unique_lock lock = locked();
    finish();
  }

  void replay(const QueueWork& steps) {
    {
      ++replays_;
      const llvm::scope_exit end([&] { --replays_; });
      steps(*this);
    }
    const std::unique_lock lock = locked();
    commands_.submit();
  }

private:
  /// A forked child shares the staging memory, and may have the mutex of a thread that it lacks.
  void check_driver() const {
    if (availability() != VK_SUCCESS) gpu_.context.check(availability(), "take work");
  }
  std::unique_lock<std::mutex> locked() {
    check_driver();
    return std::unique_lock(mutex_);
  }

  Allocation& made(std::shared_ptr<Allocation>& block, VkDeviceSize bytes,
                   Allocation::Place place) {
    if (!block || block->size < bytes) block = Allocation::make(gpu_.context, bytes, place);
    return *block;
  }
  Allocation& staging() { return made(staging_, staging_bytes, Allocation::Place::host); }
  Allocation& log() {
    return made(log_, (ir::PrintLog::capacity + 1) * sizeof(u64), Allocation::Place::host);
  }

  void transfer(Heap::Location to, Heap::Location from, VkDeviceSize bytes) {
    const VkBufferCopy region{from.offset, to.offset, bytes};
    vkCmdCopyBuffer(commands_.next(), from.buffer, to.buffer, 1, &region);
  }

  void append(u64 value, unsigned bytes) {
    block_.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), bytes);
  }

  void dispatch(const Pipeline& pipeline, const std::array<u32, 3>& cubes) {
    gpu_.context.check_can_run();
    block_.clear();
    for (const auto [slot, bytes] : pipeline.arguments) append(slots_.at(slot), bytes);
    if (pipeline.arguments_in_memory) move_block_to_memory();
    VkCommandBuffer commands = commands_.next();
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    if (!block_.empty()) {
      vkCmdPushConstants(commands, gpu_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         static_cast<u32>(block_.size()), block_.data());
    }
    vkCmdDispatch(commands, cubes[0], cubes[1], cubes[2]);
  }

  /// Launches run one after the other, so one place serves them all.
  void move_block_to_memory() {
    made(arguments_, llvm::alignTo(block_.size(), update_bytes), Allocation::Place::device);
    for (std::size_t done = 0; done < block_.size(); done += update_bytes) {
      vkCmdUpdateBuffer(commands_.next(), arguments_->buffer, done,
                        std::min(update_bytes, block_.size() - done), &block_[done]);
    }
    commands_.keep(arguments_);
    block_.clear();
    append(arguments_->address, sizeof(u64));
  }

  void finish() {
    commands_.finish();
    gpu_.heap.collect();
    if (log_) print_log();
  }

  /// A line that did not fit wrote nothing, and nor did any after it.
  void print_log() {
    const std::span all(static_cast<u64*>(log_->mapped), ir::PrintLog::capacity + 1);
    const std::span used = all.first(1 + std::min<u64>(all[0], ir::PrintLog::capacity));
    const std::scoped_lock lock(gpu_.formats_mutex);
    for (std::size_t at = 1; at < used.size() && used[at] != 0;) {
      const std::string& format = gpu_.formats.at(used[at++] - 1);
      print_line(format, [&] { return used[at++]; });
    }
    if (all[0] > ir::PrintLog::capacity) {
      log_line("warning: kernels printed more than 1 MiB of values; the rest is left out");
    }
    std::fill(used.begin(), used.end(), 0);
  }

  Gpu& gpu_;
  std::mutex mutex_;
  std::shared_ptr<Allocation> staging_;
  std::shared_ptr<Allocation> arguments_;
  std::shared_ptr<Allocation> log_;
  Commands commands_;
  std::atomic<unsigned> replays_ = 0;
  /// Kept, so that a launch allocates nothing.
  std::vector<u64> slots_;
  std::string block_;
};

} // namespace

std::shared_ptr<Queue> create_queue(Backend& device, Gpu& gpu) {
  return std::make_shared<VulkanQueue>(device, gpu);
}

QueueWork in_batches(QueueWork steps) {
  return
      [steps = std::move(steps)](Queue& queue) { dynamic_cast<VulkanQueue&>(queue).replay(steps); };
}

} // namespace cube::detail::vulkan
