#pragma once

// Kernels as one writes them for a GPU. kernels.cl has the same ones, and openmp.cpp the loops that
// one would write for a CPU.

#include <cube/cube.hpp>

namespace bench::kernels {

using namespace cube;

using Floats = Slice<const f32>;

inline constexpr u32 units = 256;
inline constexpr u32 tile = 16;

inline void axpy(Slice<f32> y, Floats x) {
  const auto i = absolute_pos();
  cube_if (i < y.len()) y[i] += 0.5F * x[i];
}

inline void gelu(Slice<f32> y, Floats x) {
  const auto i = absolute_pos();
  cube_if (i < y.len()) y[i] = 0.5F * x[i] * (1 + erf(x[i] * 0.70710678F));
}

inline void mandelbrot(Slice<u32> counts, Var<usize> n) {
  const Var<f32> re = cast<f32>(absolute_pos_x()) * 3 / cast<f32>(n) - 2;
  const Var<f32> im = cast<f32>(absolute_pos_y()) * 3 / cast<f32>(n) - 1.5F;
  Var<f32> x;
  Var<f32> y;
  Var<u32> count;
  cube_while (count < 256 && x * x + y * y <= 4) {
    const Var<f32> next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
    count += 1;
  }
  counts[absolute_pos_y() * n + absolute_pos_x()] = count;
}

/// `bodies` is all x, all y, all z and all masses; `pulls` all x, all y and all z.
inline void nbody(Slice<f32> pulls, Floats bodies, Var<usize> n) {
  const auto i = absolute_pos();
  const std::array<Var<f32>, 3> own{bodies[i], bodies[n + i], bodies[2 * n + i]};
  std::array<Var<f32>, 3> pull;
  cube_for (j, range(n)) {
    const Var<f32> dx = bodies[j] - own[0];
    const Var<f32> dy = bodies[n + j] - own[1];
    const Var<f32> dz = bodies[2 * n + j] - own[2];
    const Var<f32> inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01F);
    const Var<f32> strength = bodies[3 * n + j] * inverse * inverse * inverse;
    pull[0] += dx * strength;
    pull[1] += dy * strength;
    pull[2] += dz * strength;
  }
  for (u32 axis = 0; axis < 3; ++axis) pulls[axis * n + i] = pull.at(axis);
}

inline void stencil(Slice<f32> out, Floats in, Var<usize> n) {
  const auto x = absolute_pos_x();
  const auto y = absolute_pos_y();
  const Var<usize> i = y * n + x;
  cube_if (x > 0 && x < n - 1 && y > 0 && y < n - 1)
    out[i] = 0.5F * in[i] + 0.125F * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

inline void reduction(Slice<f32> sums, Floats in) {
  const Shared<f32> partial(units);
  partial[unit_pos()] = in[absolute_pos()];
  sync_cube();
  for (u32 half = units / 2; half > 0; half /= 2) {
    cube_if (unit_pos() < half) partial[unit_pos()] += partial[unit_pos() + half];
    sync_cube();
  }
  cube_if (unit_pos() == 0) sums[cube_pos()] = partial[0];
}

inline void matmul(Slice<f32> c, Floats a, Floats b, Var<usize> n) {
  const Shared<f32> left(tile * tile);
  const Shared<f32> right(tile * tile);
  const auto x = unit_pos_x();
  const auto y = unit_pos_y();
  Var<f32> sum;
  cube_for (first, range(0, n, tile)) {
    left[y * tile + x] = a[absolute_pos_y() * n + first + x];
    right[y * tile + x] = b[(first + y) * n + absolute_pos_x()];
    sync_cube();
    for (u32 k = 0; k < tile; ++k) sum += left[y * tile + k] * right[k * tile + x];
    sync_cube();
  }
  c[absolute_pos_y() * n + absolute_pos_x()] = sum;
}

/// A plane for each row.
inline void softmax(Slice<f32> out, Floats in, Var<usize> n) {
  const Var<usize> start = absolute_pos() / plane_dim() * n;
  const auto own = range(Var<usize>(unit_pos_plane()), n, plane_dim());
  Var<f32> greatest = -std::numeric_limits<f32>::infinity();
  cube_for (i, own) greatest = max(greatest, in[start + i]);
  greatest = plane_max(greatest);
  Var<f32> sum;
  cube_for (i, own) {
    const Var<f32> power = exp(in[start + i] - greatest);
    out[start + i] = power;
    sum += power;
  }
  const Var<f32> factor = 1 / plane_sum(sum);
  cube_for (i, own) out[start + i] *= factor;
}

/// A cube for each `n` bytes.
inline void histogram(Slice<Atomic<u32>> counts, Slice<const u8> bytes, Var<usize> n) {
  const Shared<Atomic<u32>> own(units);
  own[unit_pos()].store(0);
  sync_cube();
  cube_for (i, range(Var<usize>(unit_pos()), n, units)) own[bytes[cube_pos() * n + i]].fetch_add(1);
  sync_cube();
  counts[unit_pos()].fetch_add(own[unit_pos()].load());
}

/// A plane for each row.
inline void matvec(Slice<f32> y, View<const Vector<f32>> weights, Slice<const Vector<f32>> x) {
  const Var<usize> row = absolute_pos() / plane_dim();
  Var<f32> sum;
  cube_for (k, range(Var<usize>(unit_pos_plane()), x.len(), plane_dim()))
    sum += dot(weights[row * x.len() + k], x[k]);
  sum = plane_sum(sum);
  cube_if (unit_pos_plane() == 0) y[row] = sum;
}

} // namespace bench::kernels
