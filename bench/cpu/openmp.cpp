// The work of kernels.hpp as plain loops. The benchmark compiles this file for the machine that it
// runs on. Each function takes its output, two inputs and a size.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <experimental/simd>

using std::size_t;
using None = const void*;

extern "C" {

void axpy(float* y, const float* x, None /*none*/, size_t n) {
#pragma omp parallel for simd
  for (size_t i = 0; i < n; ++i) y[i] += 0.5F * x[i];
}

void gelu(float* y, const float* x, None /*none*/, size_t n) {
#pragma omp parallel for simd
  for (size_t i = 0; i < n; ++i) y[i] = 0.5F * x[i] * (1 + std::erf(x[i] * 0.70710678F));
}

/// g++ does not vectorize a loop that holds one of varying length, so this one spells out its
/// registers. It takes two at a time, to hide their latency.
void mandelbrot(uint32_t* counts, None /*none*/, None /*neither*/, size_t n) {
  using Floats = std::experimental::native_simd<float>;
  struct Points {
    Floats re, x = 0, y = 0, count = 0;
    Floats::mask_type is_inside{true};
  };
  const auto place = [n](size_t at) { return static_cast<float>(at) * 3 / static_cast<float>(n); };
#pragma omp parallel for schedule(dynamic)
  for (size_t row = 0; row < n; ++row) {
    const float im = place(row) - 1.5F;
    for (size_t first = 0; first < n; first += 2 * Floats::size()) {
      Points left{Floats([&](size_t i) { return place(first + i) - 2; })};
      Points right{Floats([&](size_t i) { return place(first + Floats::size() + i) - 2; })};
      const auto step = [im](Points& p) {
        where(p.is_inside, p.count) += 1;
        const Floats next = p.x * p.x - p.y * p.y + p.re;
        p.y = 2 * p.x * p.y + im;
        p.x = next;
        p.is_inside &= p.x * p.x + p.y * p.y <= 4;
      };
      for (int i = 0; i < 256 && any_of(left.is_inside || right.is_inside); ++i) {
        step(left);
        step(right);
      }
      uint32_t* out = counts + row * n + first;
      left.count.copy_to(out, std::experimental::element_aligned);
      right.count.copy_to(out + Floats::size(), std::experimental::element_aligned);
    }
  }
}

void nbody(float* pulls, const float* bodies, None /*none*/, size_t n) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
    float x = 0;
    float y = 0;
    float z = 0;
#pragma omp simd reduction(+ : x, y, z)
    for (size_t j = 0; j < n; ++j) {
      const float dx = bodies[j] - bodies[i];
      const float dy = bodies[n + j] - bodies[n + i];
      const float dz = bodies[2 * n + j] - bodies[2 * n + i];
      const float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01F);
      const float strength = bodies[3 * n + j] * inverse * inverse * inverse;
      x += dx * strength;
      y += dy * strength;
      z += dz * strength;
    }
    pulls[i] = x;
    pulls[n + i] = y;
    pulls[2 * n + i] = z;
  }
}

void stencil(float* out, const float* in, None /*none*/, size_t n) {
#pragma omp parallel for
  for (size_t y = 1; y < n - 1; ++y) {
#pragma omp simd
    for (size_t i = y * n + 1; i < y * n + n - 1; ++i)
      out[i] = 0.5F * in[i] + 0.125F * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  }
}

void reduction(float* sums, const float* in, None /*none*/, size_t n) {
#pragma omp parallel for
  for (size_t part = 0; part < n / 256; ++part) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < 256; ++i) sum += in[part * 256 + i];
    sums[part] = sum;
  }
}

void matmul(float* c, const float* a, const float* b, size_t n) {
#pragma omp parallel for
  for (size_t i = 0; i < n; ++i) {
    std::fill_n(c + i * n, n, 0.0F);
    for (size_t k = 0; k < n; ++k) {
      const float factor = a[i * n + k];
#pragma omp simd
      for (size_t j = 0; j < n; ++j) c[i * n + j] += factor * b[k * n + j];
    }
  }
}

void softmax(float* out, const float* in, None /*none*/, size_t n) {
#pragma omp parallel for
  for (size_t start = 0; start < n * n; start += n) {
    float greatest = in[start];
    float sum = 0;
#pragma omp simd reduction(max : greatest)
    for (size_t i = start; i < start + n; ++i) greatest = std::fmax(greatest, in[i]);
#pragma omp simd reduction(+ : sum)
    for (size_t i = start; i < start + n; ++i) {
      const float power = std::exp(in[i] - greatest);
      out[i] = power;
      sum += power;
    }
#pragma omp simd
    for (size_t i = start; i < start + n; ++i) out[i] *= 1 / sum;
  }
}

void histogram(uint32_t* counts, const uint8_t* bytes, None /*none*/, size_t n) {
#pragma omp parallel for reduction(+ : counts[ : 256])
  for (size_t i = 0; i < 256 * n; ++i) ++counts[bytes[i]];
}

/// The `n * n` nibbles are followed by a scale for each 32.
void matvec(float* y, const int32_t* weights, const float* x, size_t n) {
  const size_t words = n / 8;
  // NOLINTNEXTLINE(*-reinterpret-cast)
  const auto* scales = reinterpret_cast<const float*>(weights + n * words);
#pragma omp parallel for
  for (size_t row = 0; row < n; ++row) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t k = 0; k < words; ++k) {
      const int32_t word = weights[row * words + k];
      float part = 0;
      for (size_t i = 0; i < 8; ++i)
        part += static_cast<float>(word << (28 - 4 * i) >> 28) * x[8 * k + i];
      sum += part * scales[(row * words + k) / 4];
    }
    y[row] = sum;
  }
}
}
