#include "runtime/launch/arguments.hpp"
#include "runtime/tune/snapshot.hpp"

#include <cube/runtime/launch.hpp>

#include <atomic>
#include <bit>

#include <link.h>

namespace cube {
namespace {

/// No access is wider, so no kernel needs to know of a larger alignment.
constexpr u64 widest_alignment = 16;

/// This thread's spare `Arguments`, kept so that a launch allocates nothing.
thread_local std::unique_ptr<detail::Arguments> spare;

void add_parameter(detail::Arguments& arguments, ir::Parameter parameter) {
  arguments.parameters.push_back(parameter);
  arguments.add_key(parameter);
}

void add_span(detail::Arguments& arguments, const detail::Memory& memory, bool writable) {
  if (writable && memory.is_read_only) {
    arguments.problem = "a buffer that was borrowed as read-only is given to a parameter that can "
                        "write; make its elements const";
  } else if (writable) {
    detail::TuningSnapshot::will_write(memory);
  }
  auto& span = arguments.buffers.emplace_back();
  span.memory = memory;
  span.writable = writable;
  arguments.wide_index |= memory.bytes >= detail::wide_index_from;
}

} // namespace

u64 detail::fresh_id() {
  static std::atomic<u64> next = 0;
  return next++;
}

Binder::Binder() : arguments_(spare ? spare.release() : new detail::Arguments) {
  arguments_->key.clear();
  arguments_->is_local = arguments_->is_partial = false;
  arguments_->parameters.clear();
  arguments_->slots.clear();
  arguments_->ends.clear();
  arguments_->tensor_maps.clear();
  arguments_->wide_index = false;
  arguments_->problem.clear();
}

Binder::~Binder() {
  std::unique_ptr<detail::Arguments> used(arguments_);
  used->buffers.clear();
  spare = std::move(used);
}

void detail::end_parameter(Binder& binder, const std::type_info& pointer) {
  Arguments& arguments = arguments_of(binder);
  arguments.ends.push_back({arguments.key.size(), arguments.parameters.size(), &pointer});
}

void Binder::add_key(const void* bytes, std::size_t count) {
  arguments_->key.append(static_cast<const char*>(bytes), count);
}

void Binder::add_local_key(const void* bytes, std::size_t count) {
  add_key(bytes, count);
  arguments_->is_local = true;
}

void Binder::add_unknown(bool is_local) {
  arguments_->is_partial = true;
  arguments_->is_local |= is_local;
}

// Once a library is unloaded, another's function may get the same address.
void Binder::add_function(const void* pointer, std::size_t bytes) {
  add_local_key(pointer, bytes);
  u64 unloaded = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* count) {
        *static_cast<u64*>(count) = first->dlpi_subs;
        return 1;
      },
      &unloaded);
  arguments_->add_key(unloaded);
}

void Binder::add_misfit(DType type, detail::Number value) {
  if (!arguments_->problem.empty()) return;
  arguments_->problem = "the argument " + detail::to_string(value) + " does not fit " +
                        std::string(name_of(type)) + ", the type of its parameter";
}

void Binder::add_scalar(DType type, detail::Number value) {
  // Sizes are by far the most common.
  const bool is_size = type == DType::usize && value.type == DType::u64;
  const std::optional<u64> bits = is_size ? value.bits : detail::encode(value, type);
  if (!bits) add_misfit(type, value);
  add_parameter(*arguments_, {.type = type});
  arguments_->slots.push_back(bits.value_or(0));
  arguments_->wide_index |= type == DType::usize && bits >= detail::wide_index_from;
}

void Binder::add_buffer(const detail::Memory& memory, DType type, u32 width, bool writable) {
  const auto alignment = static_cast<u16>(
      1U << static_cast<unsigned>(std::countr_zero(memory.address | widest_alignment)));
  add_parameter(*arguments_, {type, 1, static_cast<u16>(width), alignment});
  arguments_->slots.push_back(memory.address);
  arguments_->slots.push_back(memory.bytes / (size_of(type) * width));
  add_span(*arguments_, memory, writable);
}

void Binder::add_tensor_map(const detail::Memory& memory, const detail::MappedTensor& map,
                            bool writable) {
  add_parameter(*arguments_, {.type = DType::u64, .tensor_maps = 1});
  arguments_->tensor_maps.emplace_back(arguments_->slots.size(), map);
  arguments_->slots.push_back(0);
  add_span(*arguments_, memory, writable);
}

} // namespace cube
