cube_public_headers()
cube_layer(cube_stdlib
  rounding.cpp
  quant/addressing.cpp quant/calibrate.cpp quant/codec.cpp quant/dequantize.cpp quant/layout.cpp
  quant/quantize.cpp quant/reference.cpp quant/scheme.cpp quant/tensor.cpp quant/view.cpp)
