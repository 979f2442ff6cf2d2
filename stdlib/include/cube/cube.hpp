#pragma once

// The language, the runtime and the standard library, but for algorithm.hpp, attention.hpp,
// convolution.hpp and random.hpp. Nothing in namespace `detail` is for users, nor is a constructor
// or a friend that only serves its types.

#include <cube/core.hpp>
#include <cube/stdlib/block_view.hpp>
#include <cube/stdlib/decoder.hpp>
#include <cube/stdlib/fragments.hpp>
#include <cube/stdlib/matmul.hpp>
#include <cube/stdlib/model_file.hpp>
#include <cube/stdlib/output.hpp>
#include <cube/stdlib/pipeline.hpp>
#include <cube/stdlib/quant_reference.hpp>
#include <cube/stdlib/quantize.hpp>
#include <cube/stdlib/reduce.hpp>
#include <cube/stdlib/ring.hpp>
#include <cube/stdlib/rounding.hpp>
#include <cube/stdlib/tensor_ops.hpp>
#include <cube/stdlib/view_argument.hpp>
