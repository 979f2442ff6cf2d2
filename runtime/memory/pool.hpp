#pragma once

// A device's buffers come from here, and go back without waiting for their work. Each block
// remembers the streams that used it. One of those alone may have it again at once; any stream may
// once they have all been waited for.

#include "runtime/memory/deferred_release.hpp"

#include <atomic>
#include <map>
#include <mutex>

namespace cube::detail {

class Pool {
public:
  Pool(MemorySource& device, DeferredRelease& releases) : device_(device), releases_(releases) {}

  /// At least one byte, for `queue` first.
  Memory take(std::size_t bytes, const Queue& queue);
  /// Makes `queue` wait for the memory's earlier life, if it must. Call it before giving it work.
  static void use(const Memory& memory, Queue& queue);
  /// Notes that the work of its earlier life has finished. No other thread may know it yet.
  static void forget_earlier(const Memory& memory);
  /// If new memory is first used in the capture of a borrowed stream, that graph copies `contents`
  /// to it. An empty `Memory` undoes this.
  static void set_contents(const Memory& memory, Memory contents);
  /// Makes memory from elsewhere fit for `use`. Its owner must know when it may free it.
  Memory adopt(Memory memory);
  /// The same for memory whose `lender`, if it has one, is kept until no work uses it.
  Memory borrow(Memory memory, std::shared_ptr<const void> lender);

  /// Calls `wait`, which waits for these streams.
  template <class Wait>
  void settle(Streams streams, Wait wait) {
    const u64 time = clock_;
    wait();
    note_settled(streams, time);
  }

  MemoryUsage usage();
  /// Frees the largest spare blocks, until no more than `kept` bytes are left.
  void shrink(std::size_t kept);

private:
  struct Loan;
  struct Spare {
    Memory block;
    Streams users;
    u64 time;
  };

  void note_settled(Streams streams, u64 time);
  /// The streams that may still be working on it.
  [[nodiscard]] Streams busy_with(const Spare& spare) const;
  Memory grow(std::size_t rounded, std::size_t bytes, const Queue& queue);
  void give_back(Memory block, Streams users);

  MemorySource& device_;
  DeferredRelease& releases_;
  std::mutex mutex_;
  std::multimap<std::size_t, Spare> spares_;
  /// Counts the blocks that have come back.
  std::atomic<u64> clock_ = 0;
  std::array<u64, shared_stream_bit + 1> settled_{};
  MemoryUsage usage_;
};

} // namespace cube::detail
