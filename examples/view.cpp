// One matrix-vector kernel for plain and quantized weights.

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

void matvec(View<const Vector<f32>> weights, Slice<const Vector<f32>> x, Slice<f32> y) {
  const auto row = absolute_pos();
  cube_if (row < y.len()) {
    Var<Vector<f32>> sum = splat(0.0F, x.width());
    cube_for (k, range(x.len())) sum += weights[row * x.len() + k] * x[k];
    y[row] = reduce_sum(sum);
  }
}

int main() try {
  constexpr std::size_t rows = 2;
  constexpr std::size_t columns = 64;
  const Device device = Device::open();
  std::vector<f32> host(rows * columns);
  for (std::size_t i = 0; i < host.size(); ++i)
    host[i] = static_cast<f32>(i % 8) * (i < columns ? -1.0F : 0.3F);

  const Buffer<f32> weights = device.upload(host);
  const Buffer<f32> x = device.upload(std::vector<f32>(columns, 1));
  const Buffer<f32> y = device.empty<f32>(rows);
  const auto show = [&](const char* name) {
    std::cout << name << ": " << y.read()[0] << ' ' << y.read()[1] << '\n';
  };

  launch<matvec>(device, Grid::cover(rows), weights.vectorized(8), x.vectorized(8), y);
  show("f32");

  const QuantScheme scheme =
      QuantScheme{}.with_value(QuantValue::q8s).per_block({32}, ScaleType::f16);
  const QuantizedTensor packed = quantize(device, weights, {rows, columns}, scheme);
  launch<matvec>(device, Grid::cover(rows), packed.view(8), x.vectorized(8), y);
  show("q8s");
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
