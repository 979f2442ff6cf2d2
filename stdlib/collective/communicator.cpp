#include "stdlib/collective/nccl.hpp"

#include <cube/stdlib/overlap.hpp>

namespace cube {

Communicator::Communicator(const Device& device, Transport transport, NcclUse use)
    : transport_(std::move(transport)) {
  if (rank() >= ranks() || (ranks() > 1 && (!transport_.all_gather || !transport_.broadcast)))
    throw Error("a Transport needs a rank below its ranks, and both of its functions");
  if (use == NcclUse::never || (use == NcclUse::automatic && ranks() == 1)) return;
  std::string cause;
  nccl_ = detail::Nccl::connect(device, transport_, cause);
  if (!nccl_ && use == NcclUse::always) throw Error("NCCL cannot be used: " + cause);
}

void Communicator::check_agreement(const char* call, const std::array<u64, 3>& numbers) const {
  if (nccl_ || ranks() == 1) return;
  using Note = std::array<u8, sizeof numbers>;
  const auto own = std::bit_cast<Note>(numbers);
  std::vector<Note> all(ranks());
  transport_.all_gather(own, {all[0].data(), all.size() * sizeof(Note)});
  if (std::ranges::count(all, own) != ranks())
    throw Error(std::string("the ranks do not all call ") + call + " with the same size and root");
}

bool Communicator::sum_by_nccl(const Stream& stream, const Buffer<u8>& bytes, DType type) const {
  return nccl_ && nccl_->sum(stream, bytes, type);
}

void Communicator::gather_bytes(const Stream& stream, const Buffer<u8>& own,
                                const Buffer<u8>& all) const {
  check_agreement("all_gather or all_reduce", {0, own.size(), all.size()});
  if (all.size() != ranks() * own.size())
    throw Error("all_gather needs an output " + std::to_string(ranks()) +
                " times as long as its input");
  detail::refuse_overlap(all, own, "all_gather", "an output apart from its input");
  if (nccl_) return nccl_->all_gather(stream, own, all);
  if (ranks() == 1) return stream.copy(own, all);
  const std::vector<u8> sent = own.read();
  std::vector<u8> received(all.size());
  transport_.all_gather(sent, received);
  all.write(received);
}

void Communicator::broadcast_bytes(const Stream& stream, const Buffer<u8>& bytes, u32 root) const {
  check_agreement("broadcast", {1, bytes.size(), root});
  if (root >= ranks())
    throw Error("there is no rank " + std::to_string(root) + " among " + std::to_string(ranks()));
  if (nccl_) return nccl_->broadcast(stream, bytes, root);
  if (ranks() == 1) return;
  std::vector<u8> held = rank() == root ? bytes.read() : std::vector<u8>(bytes.size());
  transport_.broadcast(held, root);
  if (rank() != root) bytes.write(held);
}

} // namespace cube
