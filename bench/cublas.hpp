#pragma once

#include "harness.hpp"

namespace bench {

/// `c = a * transposed(b)` for row-major `a` of `m` x `k` and `b` of `n` x `k`, with `c` in bf16.
struct Problem {
  cube::DType type;
  std::size_t m;
  std::size_t n;
  std::size_t k;
};

/// The peer `cublas`, with the kernel that its heuristic chooses. It takes turns among `sets`
/// copies of the operands. There is none without an NVIDIA GPU, cuBLAS, and its headers at build
/// time.
std::map<std::string, Peer> cublas_peer(const Problem& problem, const std::vector<cube::u8>& a,
                                        const std::vector<cube::u8>& b, std::size_t sets);

} // namespace bench
