// What the manual's fragments take for granted: a namespace for a page, and one in it for a
// heading.

#include <cube/algorithm.hpp>
#include <cube/attention.hpp>
#include <cube/collective.hpp>
#include <cube/convolution.hpp>
#include <cube/random.hpp>

#include <iostream>

using namespace cube;

extern const Device device;
extern const Stream stream;
extern const Grid grid;
extern const std::size_t n, rows, columns, height, width;

struct Weights {
  Buffer<f32> buffer;
  f32 factor;
};

struct Scaled {
  Slice<const f32> values;
  f32 factor;
};

namespace language_md {
extern const Var<bool> c, d;
extern const Var<i32> x, begin, end, step;
} // namespace language_md

namespace runtime_md {
void kernel(Slice<const f32> in, Slice<f32> out);
extern const std::vector<f32> numbers;
extern const Buffer<f32> a, b;
extern const TensorBuffer<f32> x, y;
extern const QuantizedTensor weights;
} // namespace runtime_md

namespace interop_md {
void axpy(Var<f32> a, Slice<const f32> x, Slice<f32> y);
extern f32* pointer;
extern const Transport transport;
extern const Buffer<f32> gradients;
extern struct CUstream_st* cuda_stream;
extern const std::size_t row_stride;
extern DLManagedTensorVersioned* managed;
} // namespace interop_md

namespace views_md {
extern const Buffer<f32> floats, y;
extern const QuantizedTensor packed;
} // namespace views_md

namespace quantization_md {
void matvec(View<const Vector<f32>> weights, Slice<const Vector<f32>> x, Slice<f32> y);
extern const Buffer<f32> weights, x, y;
} // namespace quantization_md

namespace models_md {
void matvec(View<const Vector<f32>> weights, Slice<const Vector<f32>> x, Slice<f32> y);
extern const ModelFile model;
extern const WeightTensor weights;
extern const TensorBuffer<bf16> a, c;
extern const Buffer<f32> x, y;
} // namespace models_md

namespace kernels_md {
void blur(Slice<const f32> in, Slice<f32> out, Comptime<u32> rows);
extern const TensorBuffer<bf16> a, b;
extern const QuantizedTensor weights;
extern const WeightTensor gate, up, experts;
extern const TensorBuffer<bf16> c;
extern const Buffer<u32> counts, ends;
extern const Buffer<f32> bias, gains, in, out;
extern const TensorBuffer<f32> x;
} // namespace kernels_md

namespace algorithms_md {
extern const TensorBuffer<f32> x, logits;
extern const TensorBuffer<bf16> embeddings;
extern const Buffer<f32> buffer, weights;
extern const Buffer<u32> tokens;
extern const std::size_t axis, layer, step;
} // namespace algorithms_md

namespace attention_md {
extern const TensorBuffer<bf16> q, k, v, out, x, w;
extern const QuantizedTensor k_cache, v_cache;
extern const Buffer<f32> slopes, bias;
extern const Buffer<i32> document, lengths;
extern const TensorBuffer<i32> table;
namespace in_convolution {
extern const Buffer<bf16> out;
} // namespace in_convolution
} // namespace attention_md

namespace matrices_md {
extern const Slice<const bf16> slice;
extern const Slice<f32> out, a, b, c;
extern const Var<usize> stride, row, column, k_size;
} // namespace matrices_md

namespace debugging_md {
void blur(Slice<f32> image, Comptime<int> radius);
extern const Var<Vector<f32>> v;
extern const Var<usize> i;
} // namespace debugging_md
