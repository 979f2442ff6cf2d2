#pragma once

// Ordinary kernels, as a CUDA programmer ports them the first time: with `i32` indices and no
// hints. kernels.cu has the same lines. A slow one is a reason to change the compiler, not the
// kernel.

#include <cube/cube.hpp>

namespace bench::user {

using namespace cube;

template <class T>
using In = Slice<const T>;
using Int = Var<i32>;
using Float = Var<f32>;

inline Int position() { return cast<i32>(absolute_pos_x()); }
inline Int position_y() { return cast<i32>(absolute_pos_y()); }

inline void spmv_csr(Slice<f32> y, In<i32> starts, In<i32> columns, In<f32> values, In<f32> x,
                     Int rows) {
  const Int row = position();
  cube_if (row >= rows) cube_terminate;
  Float sum = 0;
  cube_for (k, range(starts[row], starts[row + 1])) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

inline void spmv_ell(Slice<f32> y, In<i32> columns, In<f32> values, In<f32> x, Int rows,
                     Int width) {
  const Int row = position();
  cube_if (row >= rows) cube_terminate;
  Float sum = 0;
  cube_for (k, range(width)) {
    const Int column = columns[k * rows + row];
    cube_if (column >= 0) sum += values[k * rows + row] * x[column];
  }
  y[row] = sum;
}

inline void bfs(Slice<i32> next, In<i32> starts, In<i32> edges, In<i32> levels, Int level,
                Int nodes) {
  const Int node = position();
  cube_if (node >= nodes) cube_terminate;
  next[node] = levels[node];
  cube_if (levels[node] >= 0) cube_terminate;
  cube_for (k, range(starts[node], starts[node + 1])) {
    cube_if (levels[edges[k]] == level) {
      next[node] = level + 1;
      cube_break;
    }
  }
}

inline void sssp(Slice<Atomic<i32>> next, In<i32> starts, In<i32> edges, In<i32> weights,
                 In<i32> distances, Int nodes) {
  const Int node = position();
  cube_if (node >= nodes) cube_terminate;
  const Int own = distances[node];
  cube_for (k, range(starts[node], starts[node + 1])) next[edges[k]].fetch_min(own + weights[k]);
}

inline void heat(Slice<f32> out, In<f32> in, Int n) {
  const Int x = position(), y = position_y();
  cube_if (x < 1 || x >= n - 1 || y < 1 || y >= n - 1) cube_terminate;
  cube_for (z, range(1, n - 1)) {
    const Int i = (z * n + y) * n + x;
    out[i] = 0.4F * in[i] +
             0.1F * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
  }
}

inline void life(Slice<u8> out, In<u8> in, Int n) {
  const Int x = position(), y = position_y();
  Int alive = 0;
  cube_for (dy, range(-1, 2)) {
    cube_for (dx, range(-1, 2)) alive += in[(y + dy + n) % n * n + (x + dx + n) % n];
  }
  out[y * n + x] = alive == 3 || (alive == 4 && in[y * n + x] != 0);
}

using Complex = std::complex<f32>;

inline void fft(Slice<Complex> out, In<Complex> in) {
  const Shared<Complex> data(512);
  const Int t = cast<i32>(unit_pos()), first = cast<i32>(cube_pos()) * 512;
  cube_for (i, range(t, 512, 256)) data[reverse_bits(cast<u32>(i)) >> 23] = in[first + i];
  Int half = 1;
  cube_while (half < 512) {
    sync_cube();
    const Int k = t % half, i = (t - k) * 2 + k;
    Float sine, cosine;
    sincos(-3.14159265F * cast<f32>(k) / cast<f32>(half), &sine, &cosine);
    Var<Complex> a = data[i], b = data[i + half];
    b *= Var<Complex>(cosine, sine);
    data[i] = a + b;
    data[i + half] = a - b;
    half *= 2;
  }
  sync_cube();
  cube_for (i, range(t, 512, 256)) out[first + i] = data[i];
}

struct Point {
  CUBE_MEMBERS((f32, x), (f32, y), (f32, z));
};

struct alignas(16) Body {
  CUBE_MEMBERS((Point, at), (f32, mass));
};

using Vec = Var<Point>;

inline Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec operator*(Vec a, Float k) { return {a.x * k, a.y * k, a.z * k}; }
inline Float inner(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec unit(Vec a) { return a * rsqrt(inner(a, a)); }

inline void nbody(Slice<Point> pulls, In<Body> bodies, Int n) {
  const Shared<Body> tile(256);
  Vec own = bodies[position()].at, pull = {0, 0, 0};
  cube_for (first, range(0, n, 256)) {
    tile[unit_pos()] = bodies[first + unit_pos()];
    sync_cube();
    cube_for (j, range<i32>(256)) {
      const Vec d = tile[j].at - own;
      const Float inverse = rsqrt(inner(d, d) + 0.01F);
      pull = pull + d * (tile[j].mass * inverse * inverse * inverse);
    }
    sync_cube();
  }
  pulls[position()] = pull;
}

inline Float uniform(Var<u32>& state) {
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return cast<f32>((state >> 8) + 1) * 0x1p-24F;
}

inline void options(Slice<f32> payoffs, Float strike, Int steps) {
  Var<u32> state = cast<u32>(position() + 1) * 2654435761U;
  Float price = 100, sum = 0;
  cube_for (step, range(steps)) {
    const Float radius = sqrt(-2 * log(uniform(state)));
    price *= exp(0.0002F + 0.02F * radius * cos(6.2831853F * uniform(state)));
    sum += price;
  }
  payoffs[position()] = fmax(sum / cast<f32>(steps) - strike, 0);
}

struct Sphere {
  CUBE_MEMBERS((Point, center), (f32, radius), (f32, glow));
};

inline void raytrace(Slice<f32> image, In<Sphere> spheres, Int count, Int n) {
  const Int x = position(), y = position_y();
  Var<u32> state = cast<u32>(y * n + x + 1) * 2654435761U;
  Vec from = {0, 0, -3};
  Vec way = unit({cast<f32>(x) / cast<f32>(n) - 0.5F, cast<f32>(y) / cast<f32>(n) - 0.5F, 1});
  Float light = 0, weight = 1;
  cube_for (bounce, range<i32>(4)) {
    Float nearest = 1e9F;
    Int hit = -1;
    cube_for (i, range(count)) {
      const Vec to = spheres[i].center - from;
      const Float along = inner(to, way);
      const Float square = along * along - inner(to, to) + spheres[i].radius * spheres[i].radius;
      cube_if (square < 0) cube_continue;
      const Float distance = along - sqrt(square);
      cube_if (distance > 0.001F && distance < nearest) {
        nearest = distance;
        hit = i;
      }
    }
    cube_if (hit < 0) cube_break;
    from = from + way * nearest;
    light += weight * spheres[hit].glow;
    weight *= 0.7F;
    const Vec scatter = {uniform(state) - 0.5F, uniform(state) - 0.5F, uniform(state) - 0.5F};
    way = unit(unit(from - spheres[hit].center) + scatter);
  }
  image[y * n + x] = light;
}

inline void blur(Slice<u8> out, In<u8> in, Int n) {
  const Constant<i32> binomial{1, 4, 6, 4, 1};
  const Int x = position(), y = position_y();
  Int sum = 0;
  cube_for (dy, range(-2, 3)) {
    cube_for (dx, range(-2, 3)) {
      const Int i = min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1);
      sum += binomial[dy + 2] * binomial[dx + 2] * in[i];
    }
  }
  out[y * n + x] = cast<u8>(sum >> 8);
}

inline void bilateral(Slice<f32> out, In<f32> in, Int radius, Int n) {
  const Int x = position(), y = position_y();
  Float own = in[y * n + x], sum = 0, total = 0;
  cube_for (v, range(max(y - radius, 0), min(y + radius + 1, n))) {
    cube_for (u, range(max(x - radius, 0), min(x + radius + 1, n))) {
      const Float value = in[v * n + u];
      const Float apart = cast<f32>((u - x) * (u - x) + (v - y) * (v - y));
      const Float weight = exp(-0.1F * apart - 4 * (value - own) * (value - own));
      sum += weight * value;
      total += weight;
    }
  }
  out[y * n + x] = sum / total;
}

inline void histogram(Slice<Atomic<u32>> counts, In<u8> pixels, Int n) {
  const Shared<Atomic<u32>> own(256);
  own[unit_pos()].store(0);
  sync_cube();
  cube_for (i, range(position(), n, cast<i32>(cube_count()) * 256)) own[pixels[i]].fetch_add(1);
  sync_cube();
  counts[unit_pos()].fetch_add(own[unit_pos()].load());
}

inline Var<u32> rotated(Var<u32> x, int by) { return x << by | x >> (32 - by); }

inline void sha1(Slice<u32> digests, In<u32> blocks) {
  const Array<u32> w(80);
  cube_for (i, range<i32>(16)) w[i] = blocks[position() * 16 + i];
  cube_for (i, range<i32>(16, 80)) w[i] = rotated(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  Var<u32> a = 0x67452301, b = 0xEFCDAB89, c = 0x98BADCFE, d = 0x10325476, e = 0xC3D2E1F0;
  cube_for (i, range<i32>(80)) {
    Var<u32> f = (b ^ c ^ d) + select<u32>(i < 40, 0x6ED9EBA1, 0xCA62C1D6);
    cube_if (i < 20) f = ((b & c) | (~b & d)) + 0x5A827999;
    cube_if (i >= 40 && i < 60) f = ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDC;
    const Var<u32> next = rotated(a, 5) + f + e + w[i];
    e = d, d = c, c = rotated(b, 30), b = a, a = next;
  }
  digests[position()] = a ^ b ^ c ^ d ^ e;
}

inline void hash_table(Slice<i32> slots, In<u32> table, In<u32> keys, Int capacity) {
  const Var<u32> key = keys[position()];
  Int slot = cast<i32>((key * 2654435761U >> 7) % cast<u32>(capacity));
  cube_while (table[slot] != key && table[slot] != 0) slot = (slot + 1) % capacity;
  slots[position()] = select(table[slot] == key, slot, -1);
}

inline void search(Slice<i32> places, In<f32> sorted, In<f32> wanted, Int n) {
  const Float value = wanted[position()];
  Int low = 0, high = n;
  cube_while (low < high) {
    const Int middle = (low + high) / 2;
    cube_if (sorted[middle] < value)
      low = middle + 1;
    cube_else
      high = middle;
  }
  places[position()] = low;
}

inline void kmeans(Slice<f32> distances, In<f32> points, In<f32> centers, Int n, Int count,
                   Int axes) {
  const Int i = position();
  Float least = 1e30F;
  cube_for (center, range(count)) {
    Float square = 0;
    cube_for (axis, range(axes)) {
      const Float apart = points[axis * n + i] - centers[center * axes + axis];
      square += apart * apart;
    }
    least = fmin(least, square);
  }
  distances[i] = least;
}

inline void matmul(Slice<f32> c, In<f32> a, In<f32> b, Int n) {
  const Shared2D<f32> left(16, 16), right(16, 16);
  const Int x = cast<i32>(unit_pos_x()), y = cast<i32>(unit_pos_y());
  const Int column = position(), row = position_y();
  Float sum = 0;
  cube_for (first, range(0, n, 16)) {
    left[y][x] = a[row * n + first + x];
    right[y][x] = b[(first + y) * n + column];
    sync_cube();
    cube_for (k, range<i32>(16)) sum += left[y][k] * right[k][x];
    sync_cube();
  }
  c[row * n + column] = sum;
}

} // namespace bench::user
