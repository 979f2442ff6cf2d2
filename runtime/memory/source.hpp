#pragma once

#include "runtime/stream/queue.hpp"

namespace cube::detail {

/// What the management of memory needs of a device.
class MemorySource {
public:
  virtual ~MemorySource() = default;

  /// At least one byte, aligned for any vector, with an owner that frees it once no work uses it.
  virtual Memory allocate(std::size_t bytes) = 0;
  /// All that may have work.
  virtual std::vector<std::shared_ptr<Queue>> queues() = 0;

  bool is_asynchronous = true;
  bool reuses_memory = true;
};

} // namespace cube::detail
