// Compiles a kernel without a GPU: cube-example-save TARGET PATH

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

void axpy(Var<f32> a, Slice<const f32> x, Slice<f32> y) {
  const auto i = absolute_pos();
  cube_if (i < y.len()) y[i] += a * x[i];
}

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: cube-example-save TARGET PATH, as in sm_80 axpy");
  constexpr std::size_t size = 1000;
  inspect<axpy>(Target{argv[1]}, Grid::cover(size), 2, describe<f32>(size), describe<f32>(size))
      .save(argv[2]);
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
