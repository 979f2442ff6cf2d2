#pragma once

// Operations among processes, or ranks, that each have a device. <cube/mpi.hpp> connects them.

#include <cube/cube.hpp>

namespace cube {
namespace detail {
class Nccl;

template <class T>
void narrow_sums(Slice<const ReducedOf<T>> sums, Slice<T> output) {
  cube_if (absolute_pos() >= output.len()) cube_terminate;
  const Var<ReducedOf<T>> sum = sums[absolute_pos()];
  const Var<T> narrow = cast<T>(sum);
  cube_assert(cast<ReducedOf<T>>(narrow) == sum, "a sum of all_reduce does not fit its type");
  output[absolute_pos()] = narrow;
}

} // namespace detail

/// How ranks exchange the host's memory. All ranks make the same calls in the same order, and each
/// call has finished when it returns.
struct Transport {
  /// From 0.
  u32 rank = 0;
  /// How many there are.
  u32 ranks = 1;
  /// `all` gets each rank's `own`, in the order of the ranks.
  std::function<void(std::span<const u8> own, std::span<u8> all)> all_gather = {};
  /// Every rank gets the bytes of `root`.
  std::function<void(std::span<u8> bytes, u32 root)> broadcast = {};
};

/// Whether a `Communicator` uses NCCL.
enum class NcclUse : u32 {
  /// If there are several ranks, each with a CUDA device of its own, and all can load it.
  automatic,
  never,
  /// Or else it throws.
  always,
};

/// All ranks make one together, and then make the same calls in the same order, with buffers of
/// the same sizes. With NCCL the calls are work on the stream. Else they wait for it, and pass
/// through the host. None can be captured in a `Graph`.
class CUBE_API Communicator {
public:
  /// One rank alone.
  Communicator() = default;
  /// For streams of this `device`.
  Communicator(const Device& device, Transport transport, NcclUse use = NcclUse::automatic);

  /// This process's number, from 0.
  [[nodiscard]] u32 rank() const { return transport_.rank; }
  /// The number of processes.
  [[nodiscard]] u32 ranks() const { return transport_.ranks; }
  /// Whether data go through NCCL.
  [[nodiscard]] bool uses_nccl() const { return nccl_ != nullptr; }

  /// Combines the ranks' buffers element by element, as `reduce` does, and gives each the result.
  template <class T>
  void all_reduce(const Stream& stream, const Buffer<T>& buffer,
                  ReduceKind kind = ReduceKind::sum) const {
    if (kind == ReduceKind::sum && sum_by_nccl(stream, buffer.template as<u8>(), dtype_of<T>))
      return;
    const Buffer<T> all = stream.empty<T>(ranks() * buffer.size());
    all_gather(stream, buffer, all);
    const TensorBuffer rows(all, {ranks(), buffer.size()});
    if constexpr (std::is_integral_v<T>) {
      if (kind == ReduceKind::sum)
        return launch<detail::narrow_sums<T>>(stream, detail::grid_for(stream, buffer.size()),
                                              reduce(stream, kind, rows, 0).buffer(), buffer);
    }
    reduce(stream, kind, rows, 0, buffer);
  }

  /// `all` gets each rank's `own`, in the order of the ranks. The two do not overlap.
  template <class T>
  void all_gather(const Stream& stream, const Buffer<T>& own, const Buffer<T>& all) const {
    gather_bytes(stream, own.template as<u8>(), all.template as<u8>());
  }

  /// Every rank gets the elements of `root`.
  template <class T>
  void broadcast(const Stream& stream, const Buffer<T>& buffer, u32 root = 0) const {
    broadcast_bytes(stream, buffer.template as<u8>(), root);
  }

private:
  [[nodiscard]] bool sum_by_nccl(const Stream& stream, const Buffer<u8>& bytes, DType type) const;
  void gather_bytes(const Stream& stream, const Buffer<u8>& own, const Buffer<u8>& all) const;
  void broadcast_bytes(const Stream& stream, const Buffer<u8>& bytes, u32 root) const;
  /// Without NCCL, it throws on all ranks unless they agree on these.
  void check_agreement(const char* call, const std::array<u64, 3>& numbers) const;

  Transport transport_;
  std::shared_ptr<const detail::Nccl> nccl_;
};

} // namespace cube
