#include "runtime/graph/recording.hpp"
#include "runtime/tune/snapshot.hpp"

#include <numeric>

namespace cube::detail {

using std::to_string;

namespace {

void wait_for_work_on(const Memory& memory) {
  Recording::refuse(*memory.device, "waiting, reading or writing");
  memory.device->sync();
  memory.device->ordering.check(memory);
}

} // namespace

void Memory::read(void* to) const {
  if (bytes == 0) return;
  wait_for_work_on(*this);
  queue_of(*device->default_stream).read(to, address, bytes);
}

void Memory::write(const void* from, std::size_t count, std::size_t element_bytes) const {
  if (count != bytes / element_bytes) {
    throw Error("write was given " + to_string(count) + " values for a buffer of " +
                to_string(bytes / element_bytes) + "; write to a part with slice(begin, end)");
  }
  if (is_read_only) throw Error("write was given a buffer that was borrowed as read-only");
  if (bytes == 0) return;
  TuningSnapshot::will_write(*this);
  wait_for_work_on(*this);
  Pool::set_contents(*this, {});
  queue_of(*device->default_stream).write(address, from, bytes);
}

Memory Memory::slice(std::size_t begin, std::size_t end, std::size_t element_bytes) const {
  if (begin > end || end > bytes / element_bytes) {
    throw Error("a buffer of " + to_string(bytes / element_bytes) + " elements has no slice from " +
                to_string(begin) + " to " + to_string(end));
  }
  return {device, owner, address + begin * element_bytes, (end - begin) * element_bytes,
          is_read_only};
}

void Memory::check_view(DType type, i64 width) const {
  if (width < 1 || width > max_vector_width) {
    throw Error("a vector has 1 to " + to_string(max_vector_width) + " lanes, not " +
                to_string(width));
  }
  constexpr std::size_t widest_access = 16;
  const std::size_t element_bytes = size_of(type) * static_cast<std::size_t>(width);
  const std::size_t alignment = std::gcd(element_bytes, widest_access);
  const auto refuse = [&](const std::string& cause) {
    const std::string lanes = width == 1 ? "" : "vectors of " + to_string(width) + ' ';
    throw Error("this buffer cannot be viewed as " + lanes + std::string(name_of(type)) + ": " +
                cause);
  };
  if (bytes % element_bytes != 0) {
    refuse("its " + to_string(bytes) + " bytes are not a multiple of " + to_string(element_bytes) +
           "; use a width that divides its size, or slice it");
  }
  if (address % alignment != 0) {
    refuse("it does not start at a multiple of " + to_string(alignment) +
           " bytes; slice it at a multiple of the width");
  }
}

} // namespace cube::detail
