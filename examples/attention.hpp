#pragma once

#include <cube/cube.hpp>

/// The tensors are contiguous, of heads x length x d. `d` is a multiple of 16 up to 128.
void attention(const cube::Device& device, const cube::TensorBuffer<cube::bf16>& q,
               const cube::TensorBuffer<cube::bf16>& k, const cube::TensorBuffer<cube::bf16>& v,
               const cube::TensorBuffer<cube::bf16>& out);
