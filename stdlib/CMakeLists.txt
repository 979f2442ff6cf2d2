find_package(nlohmann_json REQUIRED)

cube_public_headers()
cube_layer(cube_stdlib
  contiguous.cpp overlap.cpp rounding.cpp
  attention/attention.cpp attention/blocked.cpp attention/decoding.cpp attention/flash.cpp
  attention/planes.cpp attention/splits.cpp
  checkpoints/bitsandbytes.cpp checkpoints/compressed_tensors.cpp checkpoints/gptq.cpp
  checkpoints/layer.cpp checkpoints/methods.cpp checkpoints/repack.cpp
  collective/communicator.cpp collective/nccl.cpp
  convolution/convolve.cpp
  files/gguf.cpp files/model_file.cpp files/open.cpp files/safetensors.cpp files/saved.cpp
  matmul/arguments.cpp matmul/blocked.cpp matmul/codes.cpp matmul/columns.cpp
  matmul/deep.cpp matmul/estimate.cpp
  matmul/few_rows.cpp matmul/hopper.cpp matmul/hopper_few_rows.cpp matmul/hopper_weights.cpp
  matmul/matmul.cpp matmul/normed.cpp matmul/plain.cpp matmul/quantized.cpp matmul/staged.cpp matmul/staged_configs.cpp
  matmul/streamed.cpp matmul/tiled.cpp
  matmul/weight_tensor.cpp matmul/weights.cpp
  reduce/line.cpp reduce/normalize.cpp reduce/reduce.cpp reduce/scan.cpp
  quant/blocks.cpp quant/calibrate.cpp quant/codec.cpp quant/dequantize.cpp quant/fused.cpp
  quant/gguf.cpp quant/interleave.cpp quant/layout.cpp quant/parts.cpp quant/quantize.cpp quant/reference.cpp
  quant/reference_gguf.cpp quant/rows.cpp quant/rules.cpp quant/scales.cpp quant/scheme.cpp quant/tensor.cpp
  quant/weight_tensor.cpp
  random/fill.cpp random/philox.cpp random/sample.cpp
  sort/gather.cpp sort/radix.cpp sort/select.cpp sort/short.cpp sort/sort.cpp sort/top.cpp
  tile/block_reader.cpp tile/decoder.cpp tile/fragments.cpp tile/narrowing.cpp tile/output.cpp tile/pipeline.cpp
  tile/scheduler.cpp tile/scheme_reader.cpp tile/source.cpp tile/weights.cpp
  view/extent.cpp view/layouts.cpp view/pieces.cpp view/plan.cpp)
target_precompile_headers(cube_stdlib PRIVATE <cube/core.hpp>)
target_link_libraries(cube_stdlib PRIVATE nlohmann_json::nlohmann_json)
