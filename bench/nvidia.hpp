#pragma once

// NVIDIA's own ways to compile and to launch.

#include "harness.hpp"

namespace bench {

bool has_nvrtc();
/// From CUDA C++ to a function that is loaded on the first GPU.
void load_with_nvrtc(const std::string& source, const char* entry, unsigned capability);

/// `cuLaunchKernel` of one cube, for PTX whose parameters are these buffers.
std::map<std::string, Peer> driver_peer(const std::string& ptx, const char* entry,
                                        const std::vector<cube::Buffer<cube::f32>>& buffers);

} // namespace bench
