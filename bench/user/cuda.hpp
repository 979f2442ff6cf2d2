#pragma once

// The two ways to run kernels.cu.

#include "../harness.hpp"

namespace bench::user {

struct CudaCall {
  std::string name;
  cube::Grid grid;
  /// Each is an address, or has a number in its low bytes.
  std::vector<cube::u64> arguments;
};

/// Runs these cubes on the host's threads, with addresses in the host's memory.
void run_on_host(const CudaCall& call, const std::vector<cube::u32>& cubes);

/// The peer `nvcc`, on the device's default stream. There is none without that program.
std::map<std::string, Peer> nvcc_peer(const cube::Device& device, const CudaCall& call);

} // namespace bench::user
