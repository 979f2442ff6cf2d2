// The kernels of kernels.hpp, line for line in CUDA C++. nvcc compiles this file as the peer, and
// on_host.cpp runs it as the reference.

#define KERNEL extern "C" __global__ void

__device__ inline int position() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int position_y() { return blockIdx.y * blockDim.y + threadIdx.y; }

KERNEL spmv_csr(float* y, const int* starts, const int* columns, const float* values,
                const float* x, int rows) {
  int row = position();
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

KERNEL spmv_ell(float* y, const int* columns, const float* values, const float* x, int rows,
                int width) {
  int row = position();
  if (row >= rows) return;
  float sum = 0;
  for (int k = 0; k < width; ++k) {
    int column = columns[k * rows + row];
    if (column >= 0) sum += values[k * rows + row] * x[column];
  }
  y[row] = sum;
}

KERNEL bfs(int* next, const int* starts, const int* edges, const int* levels, int level, int nodes) {
  int node = position();
  if (node >= nodes) return;
  next[node] = levels[node];
  if (levels[node] >= 0) return;
  for (int k = starts[node]; k < starts[node + 1]; ++k) {
    if (levels[edges[k]] == level) {
      next[node] = level + 1;
      break;
    }
  }
}

KERNEL sssp(int* next, const int* starts, const int* edges, const int* weights,
            const int* distances, int nodes) {
  int node = position();
  if (node >= nodes) return;
  int own = distances[node];
  for (int k = starts[node]; k < starts[node + 1]; ++k) atomicMin(&next[edges[k]], own + weights[k]);
}

KERNEL heat(float* out, const float* in, int n) {
  int x = position(), y = position_y();
  if (x < 1 || x >= n - 1 || y < 1 || y >= n - 1) return;
  for (int z = 1; z < n - 1; ++z) {
    int i = (z * n + y) * n + x;
    out[i] = 0.4F * in[i] +
             0.1F * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
  }
}

KERNEL life(unsigned char* out, const unsigned char* in, int n) {
  int x = position(), y = position_y();
  int alive = 0;
  for (int dy = -1; dy < 2; ++dy) {
    for (int dx = -1; dx < 2; ++dx) alive += in[(y + dy + n) % n * n + (x + dx + n) % n];
  }
  out[y * n + x] = alive == 3 || (alive == 4 && in[y * n + x] != 0);
}

struct Complex {
  float re, im;
};

KERNEL fft(Complex* out, const Complex* in) {
  __shared__ Complex data[512];
  int t = threadIdx.x, first = blockIdx.x * 512;
  for (int i = t; i < 512; i += 256) data[__brev(i) >> 23] = in[first + i];
  for (int half = 1; half < 512; half *= 2) {
    __syncthreads();
    int k = t % half, i = (t - k) * 2 + k;
    float sine, cosine;
    sincosf(-3.14159265F * k / half, &sine, &cosine);
    Complex a = data[i], b = data[i + half];
    b = {b.re * cosine - b.im * sine, b.re * sine + b.im * cosine};
    data[i] = {a.re + b.re, a.im + b.im};
    data[i + half] = {a.re - b.re, a.im - b.im};
  }
  __syncthreads();
  for (int i = t; i < 512; i += 256) out[first + i] = data[i];
}

struct Vec {
  float x, y, z;
};

struct __align__(16) Body {
  Vec at;
  float mass;
};

__device__ inline Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline Vec operator*(Vec a, float k) { return {a.x * k, a.y * k, a.z * k}; }
__device__ inline float inner(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ inline Vec unit(Vec a) { return a * rsqrtf(inner(a, a)); }

KERNEL nbody(Vec* pulls, const Body* bodies, int n) {
  __shared__ Body tile[256];
  Vec own = bodies[position()].at, pull = {0, 0, 0};
  for (int first = 0; first < n; first += 256) {
    tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 256; ++j) {
      Vec d = tile[j].at - own;
      float inverse = rsqrtf(inner(d, d) + 0.01F);
      pull = pull + d * (tile[j].mass * inverse * inverse * inverse);
    }
    __syncthreads();
  }
  pulls[position()] = pull;
}

__device__ inline float uniform(unsigned& state) {
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return ((state >> 8) + 1) * 0x1p-24F;
}

KERNEL options(float* payoffs, float strike, int steps) {
  unsigned state = (position() + 1) * 2654435761U;
  float price = 100, sum = 0;
  for (int step = 0; step < steps; ++step) {
    float radius = sqrtf(-2 * logf(uniform(state)));
    price *= expf(0.0002F + 0.02F * radius * cosf(6.2831853F * uniform(state)));
    sum += price;
  }
  payoffs[position()] = fmaxf(sum / steps - strike, 0);
}

struct Sphere {
  Vec center;
  float radius, glow;
};

KERNEL raytrace(float* image, const Sphere* spheres, int count, int n) {
  int x = position(), y = position_y();
  unsigned state = (y * n + x + 1) * 2654435761U;
  Vec from = {0, 0, -3}, way = unit({1.0F * x / n - 0.5F, 1.0F * y / n - 0.5F, 1});
  float light = 0, weight = 1;
  for (int bounce = 0; bounce < 4; ++bounce) {
    float nearest = 1e9F;
    int hit = -1;
    for (int i = 0; i < count; ++i) {
      Vec to = spheres[i].center - from;
      float along = inner(to, way);
      float square = along * along - inner(to, to) + spheres[i].radius * spheres[i].radius;
      if (square < 0) continue;
      float distance = along - sqrtf(square);
      if (distance > 0.001F && distance < nearest) {
        nearest = distance;
        hit = i;
      }
    }
    if (hit < 0) break;
    from = from + way * nearest;
    light += weight * spheres[hit].glow;
    weight *= 0.7F;
    Vec scatter = {uniform(state) - 0.5F, uniform(state) - 0.5F, uniform(state) - 0.5F};
    way = unit(unit(from - spheres[hit].center) + scatter);
  }
  image[y * n + x] = light;
}

__constant__ int binomial[5] = {1, 4, 6, 4, 1};

KERNEL blur(unsigned char* out, const unsigned char* in, int n) {
  int x = position(), y = position_y();
  int sum = 0;
  for (int dy = -2; dy < 3; ++dy) {
    for (int dx = -2; dx < 3; ++dx) {
      int i = min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1);
      sum += binomial[dy + 2] * binomial[dx + 2] * in[i];
    }
  }
  out[y * n + x] = sum >> 8;
}

KERNEL bilateral(float* out, const float* in, int radius, int n) {
  int x = position(), y = position_y();
  float own = in[y * n + x], sum = 0, total = 0;
  for (int v = max(y - radius, 0); v < min(y + radius + 1, n); ++v) {
    for (int u = max(x - radius, 0); u < min(x + radius + 1, n); ++u) {
      float value = in[v * n + u];
      float apart = (u - x) * (u - x) + (v - y) * (v - y);
      float weight = expf(-0.1F * apart - 4 * (value - own) * (value - own));
      sum += weight * value;
      total += weight;
    }
  }
  out[y * n + x] = sum / total;
}

KERNEL histogram(unsigned* counts, const unsigned char* pixels, int n) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = position(); i < n; i += gridDim.x * 256) atomicAdd(&own[pixels[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

__device__ inline unsigned rotated(unsigned x, int by) { return x << by | x >> (32 - by); }

KERNEL sha1(unsigned* digests, const unsigned* blocks) {
  unsigned w[80];
  for (int i = 0; i < 16; ++i) w[i] = blocks[position() * 16 + i];
  for (int i = 16; i < 80; ++i) w[i] = rotated(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  unsigned a = 0x67452301, b = 0xEFCDAB89, c = 0x98BADCFE, d = 0x10325476, e = 0xC3D2E1F0;
  for (int i = 0; i < 80; ++i) {
    unsigned f = (b ^ c ^ d) + (i < 40 ? 0x6ED9EBA1 : 0xCA62C1D6);
    if (i < 20) f = ((b & c) | (~b & d)) + 0x5A827999;
    if (i >= 40 && i < 60) f = ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDC;
    unsigned next = rotated(a, 5) + f + e + w[i];
    e = d, d = c, c = rotated(b, 30), b = a, a = next;
  }
  digests[position()] = a ^ b ^ c ^ d ^ e;
}

KERNEL hash_table(int* slots, const unsigned* table, const unsigned* keys, int capacity) {
  unsigned key = keys[position()];
  int slot = (key * 2654435761U >> 7) % capacity;
  while (table[slot] != key && table[slot] != 0) slot = (slot + 1) % capacity;
  slots[position()] = table[slot] == key ? slot : -1;
}

KERNEL search(int* places, const float* sorted, const float* wanted, int n) {
  float value = wanted[position()];
  int low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  places[position()] = low;
}

KERNEL kmeans(float* distances, const float* points, const float* centers, int n, int count,
              int axes) {
  int i = position();
  float least = 1e30F;
  for (int center = 0; center < count; ++center) {
    float square = 0;
    for (int axis = 0; axis < axes; ++axis) {
      float apart = points[axis * n + i] - centers[center * axes + axis];
      square += apart * apart;
    }
    least = fminf(least, square);
  }
  distances[i] = least;
}

KERNEL matmul(float* c, const float* a, const float* b, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, column = position(), row = position_y();
  float sum = 0;
  for (int first = 0; first < n; first += 16) {
    left[y][x] = a[row * n + first + x];
    right[y][x] = b[(first + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
