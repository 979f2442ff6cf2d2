#include "ir/float_mode.hpp"
#include "runtime/graph/recording.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/process/settings.hpp"

#include <charconv>
#include <functional>
#include <map>

namespace cube {
namespace {

using detail::Backend;

/// The device called `name`, opened on first use.
template <class Open>
Device opened(const std::string& name, Open&& open) {
  struct Registry {
    std::mutex mutex;
    std::map<std::string, std::unique_ptr<Backend>> devices;
  };
  // Never destroyed: buffers with static lifetime may outlive any destructor of ours.
  static Registry& registry = *new Registry;
  const std::scoped_lock lock(registry.mutex);
  std::unique_ptr<Backend>& entry = registry.devices[name];
  if (!entry) {
    // A driver's threads inherit the mode.
    const detail::DefaultFloatMode mode;
    std::unique_ptr<Backend> backend = open();
    backend->name = name;
    backend->default_stream =
        std::make_unique<Stream>(detail::Handles::stream(backend->create_queue()));
    entry = std::move(backend);
  }
  return detail::Handles::device(*entry);
}

/// The `N` of `kind:N`, or 0 for `kind` alone.
std::optional<int> ordinal_in(std::string_view name, std::string_view kind) {
  if (name == kind) return 0;
  if (!name.starts_with(kind) || name[kind.size()] != ':') return std::nullopt;
  int ordinal = -1;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + kind.size() + 1, end, ordinal).ptr != end || ordinal < 0)
    return std::nullopt;
  return ordinal;
}

/// Calls `is_enough` with each device's name, fastest first, until it gives true. A kind's driver
/// is loaded only when its turn comes.
void visit_devices(const std::function<bool(const std::string&)>& is_enough) {
  const auto visit = [&](const std::string& kind, int first, int end) {
    for (int i = first; i < end; ++i)
      if (is_enough(kind + ':' + std::to_string(i))) return true;
    return false;
  };
  if (std::string reason; visit("cuda", 0, detail::count_cuda_devices(reason))) return;
  const detail::VulkanDevices vulkan = detail::count_vulkan_devices();
  // Our own back end is faster than a software driver.
  if (!visit("vulkan", 0, vulkan.gpus) && !is_enough("cpu"))
    visit("vulkan", vulkan.gpus, vulkan.all);
}

std::string present_devices() {
  std::string list;
  for (const std::string& name : Device::available()) list += (list.empty() ? "" : ", ") + name;
  return "the devices here are " + list + " and check";
}

} // namespace

Device detail::absent_device(const ir::TargetInfo& target) {
  return opened("absent " + target.name, [&] { return open_absent(target); });
}

std::string_view version() { return CUBE_VERSION; }

std::vector<std::string> Device::available() {
  std::vector<std::string> names;
  visit_devices([&](const std::string& name) {
    names.push_back(name);
    return false;
  });
  return names;
}

Device Device::open() {
  if (const std::string name = detail::setting("CUBE_DEVICE"); !name.empty()) return open(name);
  std::string chosen;
  visit_devices([&](const std::string& name) {
    try {
      chosen = open(name).name();
    } catch (const Error& error) {
      if (name == "cpu") throw;
      detail::log_line("warning: passing over " + name + ": " + error.what());
    }
    return !chosen.empty();
  });
  return open(chosen);
}

Device Device::open(std::string_view name) {
  if (name == "cpu") return opened("cpu", detail::open_cpu);
  if (const auto given = ordinal_in(name, "check")) {
    const auto plane_dim = name == "check" ? 32U : static_cast<unsigned>(*given);
    const std::string full = "check:" + std::to_string(plane_dim);
    return opened(full, [&] { return detail::open_check(full); });
  }
  if (name.starts_with("check:sm_") || name == "check:rdna3")
    return opened(std::string(name), [&] { return detail::open_check(name); });
  const std::string quoted = '"' + std::string(name) + '"';
  const auto absent = [&](const std::string& reason) {
    return Error("the device " + quoted + " is not present" +
                 (reason.empty() ? "" : ": " + reason) + "; " + present_devices());
  };
  if (const auto ordinal = ordinal_in(name, "cuda")) {
    if (std::string reason; *ordinal >= detail::count_cuda_devices(reason)) throw absent(reason);
    return opened("cuda:" + std::to_string(*ordinal), [&] { return detail::open_cuda(*ordinal); });
  }
  if (const auto ordinal = ordinal_in(name, "vulkan")) {
    const detail::VulkanDevices devices = detail::count_vulkan_devices();
    if (*ordinal >= devices.all) throw absent(devices.reason);
    return opened("vulkan:" + std::to_string(*ordinal),
                  [&] { return detail::open_vulkan(*ordinal); });
  }
  throw Error("there is no device " + quoted + "; " + present_devices());
}

const std::string& Device::name() const { return backend_->name; }
const std::string& Device::model() const { return backend_->model; }
Target Device::target() const { return {backend_->target.name}; }
const Features& Device::features() const { return backend_->target.features; }
const Stream& Device::stream() const { return *backend_->default_stream; }
Stream Device::create_stream() const { return Stream(backend_->create_queue()); }

Stream Device::borrow_stream(void* handle) const { return Stream(backend_->create_queue(handle)); }

void Device::sync() const {
  detail::Recording::refuse(*backend_, "waiting, reading or writing");
  backend_->sync();
  backend_->ordering.check_all();
}

detail::Memory Device::allocate(std::size_t count, std::size_t element_bytes,
                                const void* data) const {
  detail::Memory memory = stream().allocate(count, element_bytes);
  if (count == 0) return memory;
  detail::Queue& queue = queue_of(stream());
  data != nullptr ? queue.write(memory.address, data, memory.bytes)
                  : queue.clear(memory.address, memory.bytes);
  detail::Pool::forget_earlier(memory);
  detail::Recording::filled(memory);
  return memory;
}

std::pair<detail::Memory, void*> Device::allocate_pinned(std::size_t count,
                                                         std::size_t element_bytes) const {
  if (count == 0) return {{backend_, nullptr, 0, 0}, nullptr};
  auto [memory, first] = backend_->allocate_pinned(backend_->bytes_for(count, element_bytes));
  return {backend_->pool.adopt(std::move(memory)), first};
}

detail::Memory Device::borrow_memory(const void* first, const Shape& shape, const Shape& strides,
                                     std::size_t element_bytes, std::size_t alignment,
                                     bool is_read_only, std::shared_ptr<const void> owner) const {
  const detail::Strided layout(shape, strides, PTRDIFF_MAX / element_bytes);
  if (layout.size == 0) return {backend_, nullptr, 0, 0};
  if (first == nullptr) throw Error("a null pointer cannot be borrowed for a shape with elements");
  if (std::bit_cast<u64>(first) % alignment != 0) {
    throw Error("a borrowed pointer to these elements must be a multiple of " +
                std::to_string(alignment));
  }
  const std::size_t bytes = layout.reach * element_bytes;
  return backend_->pool.borrow(
      {backend_, nullptr, backend_->reach(first, bytes), bytes, is_read_only}, std::move(owner));
}

MemoryUsage Device::memory_usage() const { return backend_->pool.usage(); }

void Device::trim_memory() const {
  sync();
  backend_->pool.shrink(0);
  backend_->trim();
}

} // namespace cube
