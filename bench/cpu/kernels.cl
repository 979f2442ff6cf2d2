// The kernels of kernels.hpp. Each takes its output, two inputs and a size.

#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define IN global const
#define PLANES __attribute__((intel_reqd_sub_group_size(PLANE)))

kernel void axpy(global float* restrict y, IN float* restrict x, IN void* none, uint n) {
  size_t i = get_global_id(0);
  if (i < n) y[i] += 0.5f * x[i];
}

kernel void gelu(global float* restrict y, IN float* restrict x, IN void* none, uint n) {
  size_t i = get_global_id(0);
  if (i < n) y[i] = 0.5f * x[i] * (1 + erf(x[i] * 0.70710678f));
}

kernel void mandelbrot(global uint* restrict counts, IN void* none, IN void* neither, uint n) {
  float re = (float)get_global_id(0) * 3 / n - 2;
  float im = (float)get_global_id(1) * 3 / n - 1.5f;
  float x = 0, y = 0;
  uint count = 0;
  while (count < 256 && x * x + y * y <= 4) {
    float next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
    count += 1;
  }
  counts[get_global_id(1) * n + get_global_id(0)] = count;
}

kernel void nbody(global float* restrict pulls, IN float* restrict bodies, IN void* none, uint n) {
  size_t i = get_global_id(0);
  float x = bodies[i], y = bodies[n + i], z = bodies[2 * n + i];
  float px = 0, py = 0, pz = 0;
  for (size_t j = 0; j < n; ++j) {
    float dx = bodies[j] - x, dy = bodies[n + j] - y, dz = bodies[2 * n + j] - z;
    float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
    float strength = bodies[3 * n + j] * inverse * inverse * inverse;
    px += dx * strength;
    py += dy * strength;
    pz += dz * strength;
  }
  pulls[i] = px;
  pulls[n + i] = py;
  pulls[2 * n + i] = pz;
}

kernel void stencil(global float* restrict out, IN float* restrict in, IN void* none, uint n) {
  size_t x = get_global_id(0), y = get_global_id(1), i = y * n + x;
  if (x > 0 && x < n - 1 && y > 0 && y < n - 1)
    out[i] = 0.5f * in[i] + 0.125f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

kernel void reduction(global float* restrict sums, IN float* restrict in, IN void* none, uint n) {
  local float partial[256];
  size_t unit = get_local_id(0);
  partial[unit] = in[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (uint part = 128; part > 0; part /= 2) {
    if (unit < part) partial[unit] += partial[unit + part];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (unit == 0) sums[get_group_id(0)] = partial[0];
}

kernel void matmul(global float* restrict c, IN float* restrict a, IN float* restrict b, uint n) {
  local float left[16][16], right[16][16];
  size_t x = get_local_id(0), y = get_local_id(1);
  float sum = 0;
  for (size_t first = 0; first < n; first += 16) {
    left[y][x] = a[get_global_id(1) * n + first + x];
    right[y][x] = b[(first + y) * n + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (uint k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[get_global_id(1) * n + get_global_id(0)] = sum;
}

PLANES kernel void softmax(global float* restrict out, IN float* restrict in, IN void* none, uint n) {
  size_t start = get_global_id(0) / PLANE * n, unit = get_sub_group_local_id();
  float greatest = -INFINITY, sum = 0;
  for (size_t i = unit; i < n; i += PLANE) greatest = fmax(greatest, in[start + i]);
  greatest = sub_group_reduce_max(greatest);
  for (size_t i = unit; i < n; i += PLANE) sum += out[start + i] = exp(in[start + i] - greatest);
  float factor = 1 / sub_group_reduce_add(sum);
  for (size_t i = unit; i < n; i += PLANE) out[start + i] *= factor;
}

kernel void histogram(global uint* restrict counts, IN uchar* restrict bytes, IN void* none, uint n) {
  local uint own[256];
  size_t unit = get_local_id(0);
  own[unit] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (size_t i = unit; i < n; i += 256) atomic_inc(&own[bytes[get_group_id(0) * n + i]]);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&counts[unit], own[unit]);
}

// The n * n nibbles are followed by a scale for each 32.
PLANES kernel void matvec(global float* restrict y, IN int* restrict weights, IN float8* restrict x, uint n) {
  size_t row = get_global_id(0) / PLANE, words = n / 8;
  IN float* scales = (IN float*)(weights + n * words);
  float sum = 0;
  for (size_t k = get_sub_group_local_id(); k < words; k += PLANE) {
    int8 nibbles = (int8)weights[row * words + k] << (int8)(28, 24, 20, 16, 12, 8, 4, 0) >> 28;
    float8 values = convert_float8(nibbles) * scales[(row * words + k) / 4];
    sum += dot(values.lo, x[k].lo) + dot(values.hi, x[k].hi);
  }
  sum = sub_group_reduce_add(sum);
  if (get_sub_group_local_id() == 0) y[row] = sum;
}
