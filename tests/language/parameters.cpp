// Tensors, structs and optional parameters.

#include "support/test.hpp"

using namespace test;

namespace {

void add(Tensor<Vector<f32>> out, Tensor<const Vector<f32>> a, Tensor<const Vector<f32>> b) {
  const auto i = absolute_pos();
  cube_if (i < out.size()) out[out.offset(i)] = a[a.offset(i)] + b[b.offset(i)];
}

struct Point {
  BOOST_HANA_DEFINE_STRUCT(Point, (f32, x), (f32, y));
};

struct Particle {
  BOOST_HANA_DEFINE_STRUCT(Particle, (u8, kind), (Point, at), (f64, mass), (bool, moved));
};

void move_and_mirror(Slice<Particle> particles, Var<Point> by) {
  const auto u = unit_pos();
  const Shared<Particle> shared(cube_dim());
  auto p = particles[u];
  cube_if (p[&Particle::kind] == 1) {
    p[&Particle::at][&Point::x] += by[&Point::x];
    p[&Particle::moved] = true;
  } cube_else {
    p[&Particle::at] = Point{-1, -2};
  }
  shared[u] = p;
  sync_cube();
  particles[u] = shared[cube_dim() - 1 - u];
  particles[u][&Particle::mass] *= by[&Point::y];
}

struct Linear {
  BOOST_HANA_DEFINE_STRUCT(Linear, (Slice<const f32>, weights), (Var<f32>, gain),
                           (Comptime<int>, shift), (std::optional<Slice<const f32>>, bias));
};

struct LinearArguments {
  BOOST_HANA_DEFINE_STRUCT(LinearArguments, (Buffer<f32>, weights), (f32, gain), (int, shift),
                           (std::optional<Buffer<f32>>, bias));
};

void apply_linear(Slice<f32> out, Linear layer) {
  out[0] = layer.weights[0] * layer.gain + layer.shift;
  if (layer.bias) out[0] += (*layer.bias)[0];
}

} // namespace

TEST_CASE("tensors are strided, permuted and broadcast") {
  const TensorBuffer out(device().zeros<f32>(8), {2, 4});
  const TensorBuffer columns(device().upload(iota<f32>(8)), {4, 2});
  const TensorBuffer row(device().upload({10.0F, 20.0F, 30.0F, 40.0F}), {4});
  launch<add>(device(), Grid::cover(out.size()), out, columns.permuted({1, 0}),
              row.broadcast_to({2, 4}));
  CHECK_SAME(out.buffer().read(), {10, 22, 34, 46, 11, 23, 35, 47});

  const TensorBuffer padded(device().upload(iota<f32>(10)), {2, 4}, {6, 1});
  launch<add>(device(), Grid::cover(4), out.vectorized(2), padded.vectorized(2),
              row.broadcast_to({2, 4}).vectorized(2));
  CHECK_SAME(out.buffer().read(), {10, 21, 32, 43, 16, 27, 38, 49});
}

TEST_CASE("a tensor knows its rank, shape and strides") {
  const auto kernel = [](Slice<u64> out, Tensor<const u8> t) {
    out[unit_pos()] = t.rank() * 1000 + t.shape(0) * 100 + t.stride(unit_pos());
  };
  const auto buffer = device().zeros<u8>(24);
  CHECK_SAME((run<kernel, u64>(one_cube(4), 4, TensorBuffer(buffer, {2, 3, 4}))),
             {3212, 3204, 3201, 3200});
  CHECK_SAME((run<kernel, u64>(one_cube(), 1, buffer)), {3401});
  CHECK_REFUSED("rank 0 has no axis 0", run<kernel, u64>(one_cube(), 1, TensorBuffer(buffer, {})));
  CHECK_REFUSED("reaches past its buffer of 24", TensorBuffer(buffer, {5, 5}));
  CHECK_REFUSED("reaches past", TensorBuffer(buffer, {3}, {std::size_t{1} << 63U}));
  CHECK_REFUSED("one stride for each axis", TensorBuffer(buffer, {2, 2}, {1}));
  CHECK_REFUSED("[2, 3] does not broadcast to [2, 4]",
                TensorBuffer(buffer, {2, 3}).broadcast_to({2, 4}));
  CHECK_REFUSED("does not name each axis", TensorBuffer(buffer, {2, 3}).permuted({0, 0}));
  CHECK_REFUSED("has no vectors of 2", TensorBuffer(buffer, {4, 6}).permuted({1, 0}).vectorized(2));
}

TEST_CASE("structs are values, run-time parameters and elements of memory") {
  const auto particles =
      device().upload({Particle{1, {1, 2}, 3, false}, Particle{2, {4, 5}, 6, false}});
  launch<move_and_mirror>(device(), one_cube(2), particles, Point{10, 0.5});
  std::vector<f64> got;
  for (const Particle& p : particles.read())
    got.insert(got.end(), {1.0 * p.kind, p.at.x, p.at.y, p.mass, p.moved ? 1.0 : 0.0});
  CHECK_SAME(got, {2, -1, -2, 3, 0, /**/ 1, 11, 2, 1.5, 1});
}

TEST_CASE("a struct of parameters takes a tuple or a struct, and optional ones are comptime") {
  const auto three = device().upload({3.0F});
  CHECK_SAME((run<apply_linear, f32>(one_cube(), 1, std::tuple(three, 2, 100, std::nullopt))),
             {106});
  CHECK_SAME((run<apply_linear, f32>(one_cube(), 1, std::tuple(three, 2, 100, three))), {109});
  CHECK_SAME((run<apply_linear, f32>(one_cube(), 1, LinearArguments{three, 1, 0, three})), {6});
  CHECK_SAME((run<apply_linear, f32>(one_cube(), 1, LinearArguments{three, 1, 0, {}})), {3});
}

TEST_CASE("dispatch turns a DType into a type") {
  const auto size = [](auto zero) { return sizeof zero; };
  CHECK(dispatch<f16, bf16, f32>(DType::f32, size) == 4);
  CHECK(dispatch<f16, bf16, f32>(DType::bf16, []<class F>() { return dtype_of<F>; }) ==
        DType::bf16);
  CHECK_REFUSED("the type f64 is not among those handled here: f16, f32",
                dispatch<f16, f32>(DType::f64, size));
}
