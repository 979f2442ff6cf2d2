#pragma once

#include "../harness.hpp"

namespace bench {

/// A kernel of kernels.cl and of openmp.cpp, on the same memory as ours.
struct PeerCall {
  std::string name;
  cube::Grid grid;
  /// The output, and the two inputs or nothing.
  std::array<cube::Buffer<cube::u8>, 3> buffers;
  std::size_t size;
};

/// Where a buffer of the CPU lies.
template <class T>
T* pointer_to(const cube::Buffer<T>& buffer) {
  return std::bit_cast<T*>(memory_of(buffer).address);
}

/// Each gives nothing if the peer is not installed.
std::map<std::string, Peer> openmp_peer(const cube::Device& device, const PeerCall& call);
std::map<std::string, Peer> pocl_peer(const cube::Device& device, const PeerCall& call);
/// `c = a * transposed(b)`, all of `n` x `n`.
std::map<std::string, Peer> openblas_peer(const cube::Device& device,
                                          const cube::Buffer<cube::f32>& a,
                                          const cube::Buffer<cube::f32>& b, std::size_t n);

} // namespace bench
