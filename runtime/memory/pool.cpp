#include "runtime/memory/pool.hpp"

namespace cube::detail {
namespace {

/// What is kept when a size is asked for that no spare block has.
constexpr std::size_t most_spare_bytes = std::size_t{256} << 20U;

/// Wastes an eighth at most, and never more than 2 MiB.
std::size_t size_class(std::size_t bytes) {
  return llvm::alignTo(bytes, std::clamp<std::size_t>(std::bit_floor(bytes) / 8, 256, 2U << 20U));
}

void wait_for_others(MemorySource& device, Queue& queue, Streams streams) {
  if (queue.bit != shared_stream_bit) streams &= ~(Streams{1} << queue.bit);
  if (streams == 0) return;
  for (const std::shared_ptr<Queue>& other : device.queues())
    if (other.get() != &queue && (streams >> other->bit & 1U) != 0) queue.wait_for(*other);
}

} // namespace

/// What a `Memory`'s owner points to.
struct Pool::Loan {
  Loan(Pool& from, Memory memory, Streams busy)
      : pool(from), block(std::move(memory)), earlier(busy) {}
  // Each user has waited for the earlier ones.
  ~Loan() {
    if (!is_adopted) pool.give_back(std::move(block), users != 0 ? users.load() : earlier);
    // An owner may point to nothing, and only have a deleter.
    if (lender.use_count() != 0) pool.releases_.keep(std::move(lender), users);
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  Pool& pool;
  bool is_adopted = false;
  Memory block;
  Streams earlier;
  std::atomic<Streams> users = 0;
  std::shared_ptr<const void> lender;
  Memory contents;
};

Memory Pool::take(std::size_t bytes, const Queue& queue) {
  const std::size_t rounded = device_.reuses_memory ? size_class(bytes) : bytes;
  const Streams own = queue.bit == shared_stream_bit ? 0 : Streams{1} << queue.bit;
  Memory block;
  Streams busy = 0;
  {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = spares_.equal_range(rounded);
    const auto found = std::find_if(
        first, last, [&](const auto& entry) { return (busy_with(entry.second) & ~own) == 0; });
    if (found != last) {
      busy = busy_with(found->second);
      block = std::move(found->second.block);
      spares_.erase(found);
      usage_.spare_bytes -= rounded;
    }
  }
  if (block.bytes == 0) block = grow(rounded, bytes, queue);
  const std::scoped_lock lock(mutex_);
  usage_.used_bytes += block.bytes;
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.used_bytes);
  return {block.device, std::make_shared<Loan>(*this, block, busy), block.address, bytes};
}

Memory Pool::grow(std::size_t rounded, std::size_t bytes, const Queue& queue) {
  // Freeing may wait for the whole device, which would spoil a capture.
  if (queue.is_captured()) return device_.allocate(rounded);
  releases_.collect();
  shrink(most_spare_bytes);
  try {
    return device_.allocate(rounded);
  } catch (const Error&) {
    shrink(0);
    return device_.allocate(bytes);
  }
}

Memory Pool::adopt(Memory memory) {
  const auto loan = std::make_shared<Loan>(*this, memory, 0);
  loan->is_adopted = true;
  memory.owner = loan;
  return memory;
}

Memory Pool::borrow(Memory memory, std::shared_ptr<const void> lender) {
  Memory adopted = adopt(std::move(memory));
  static_cast<Loan*>(adopted.owner.get())->lender = std::move(lender);
  return adopted;
}

void Pool::forget_earlier(const Memory& memory) {
  static_cast<Loan*>(memory.owner.get())->earlier = 0;
}

void Pool::use(const Memory& memory, Queue& queue) {
  auto* loan = static_cast<Loan*>(memory.owner.get());
  const Streams own = Streams{1} << queue.bit;
  if (loan == nullptr) return;
  if (queue.bit != shared_stream_bit && (loan->users & own) != 0) return;
  wait_for_others(loan->pool.device_, queue, loan->earlier);
  if (loan->users.fetch_or(own) != 0 || loan->contents.bytes == 0) return;
  const Memory contents = std::exchange(loan->contents, {});
  if (!queue.is_captured()) return;
  use(contents, queue);
  queue.hold(contents);
  queue.copy(loan->block.address, contents.address, contents.bytes);
}

void Pool::set_contents(const Memory& memory, Memory contents) {
  auto* loan = static_cast<Loan*>(memory.owner.get());
  if (loan != nullptr && loan->users == 0) loan->contents = std::move(contents);
}

void Pool::give_back(Memory block, Streams users) {
  const std::size_t bytes = block.bytes;
  const std::scoped_lock lock(mutex_);
  usage_.used_bytes -= bytes;
  if (!device_.reuses_memory) return;
  usage_.spare_bytes += bytes;
  // The latest is the likeliest to be in a cache.
  spares_.emplace_hint(spares_.lower_bound(bytes), bytes,
                       Spare{std::move(block), device_.is_asynchronous ? users : 0, ++clock_});
}

void Pool::note_settled(Streams streams, u64 time) {
  const std::scoped_lock lock(mutex_);
  for (; streams != 0; streams &= streams - 1) {
    u64& known = settled_.at(static_cast<std::size_t>(std::countr_zero(streams)));
    known = std::max(known, time);
  }
}

Streams Pool::busy_with(const Spare& spare) const {
  Streams busy = 0;
  for (Streams left = spare.users; left != 0; left &= left - 1) {
    const auto bit = static_cast<unsigned>(std::countr_zero(left));
    if (settled_.at(bit) < spare.time) busy |= Streams{1} << bit;
  }
  return busy;
}

MemoryUsage Pool::usage() {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

void Pool::shrink(std::size_t kept) {
  // Freeing may wait for the device, so it comes after the lock.
  std::vector<Memory> freed;
  const std::scoped_lock lock(mutex_);
  while (usage_.spare_bytes > kept) {
    const auto largest = std::prev(spares_.end());
    usage_.spare_bytes -= largest->first;
    freed.push_back(std::move(largest->second.block));
    spares_.erase(largest);
  }
}

} // namespace cube::detail
