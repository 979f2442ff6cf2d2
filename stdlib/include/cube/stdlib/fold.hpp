#pragma once

// Reductions and scans along an axis, with your own operator. A unit combines a run of neighbours
// in order, and the runs' totals are combined in the same way, so every device has the same bits.

#include <cube/stdlib/extent.hpp>
#include <cube/stdlib/grid_for.hpp>
#include <cube/stdlib/overlap.hpp>
#include <cube/stdlib/reduce.hpp>

namespace cube {
namespace detail {

inline constexpr u32 fold_run = 16;

/// A row-major tensor of `outer` x `length` x `inner`.
struct CUBE_API FoldShape {
  /// Throws if there is no such axis.
  static FoldShape of(const Shape& shape, std::size_t axis);

  /// That of the runs' totals. An empty line has one run.
  [[nodiscard]] FoldShape runs() const {
    return {outer, std::max<std::size_t>((length + fold_run - 1) / fold_run, 1), inner};
  }
  [[nodiscard]] std::size_t size() const { return outer * length * inner; }

  std::size_t outer;
  std::size_t length;
  std::size_t inner;
};

/// Writes each run's total, or with `kind` its scan. `totals` is an inclusive scan of the former.
template <class T, class Combine>
void fold_runs(Tensor<const T> input, Slice<T> output, std::optional<Slice<const T>> totals,
               Var<T> identity, Var<usize> count, Var<usize> length, Extent runs, Extent inner,
               Comptime<bool> is_contiguous, Comptime<std::optional<ScanKind>> kind) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= count) cube_terminate;
  const Var<usize> run = i / inner % runs;
  const Var<usize> line = i / inner / runs * length * inner.value() + i % inner;
  Var<T> total = identity;
  if (totals)
    cube_if (run != 0) total = (*totals)[i - inner.value()];
  cube_for (j, range(run * fold_run, min(run * fold_run + fold_run, length))) {
    const Var<usize> index = line + j * inner.value();
    const Var<T> value = input[is_contiguous ? index : input.offset(index)];
    if (*kind == ScanKind::exclusive) output[index] = total;
    total = Combine{}(std::as_const(total), value);
    if (*kind == ScanKind::inclusive) output[index] = total;
  }
  if (!*kind) output[i] = total;
}

/// With `kind` it is a scan, and else a reduction.
template <class T, class Combine>
void fold(const Stream& stream, const TensorBuffer<T>& input, const FoldShape& shape,
          const T& identity, const Buffer<T>& output, std::optional<ScanKind> kind) {
  static_assert(std::is_empty_v<Combine> && !is_vector<T>,
                "the operator is a lambda without captures, and the elements are no Vectors");
  check_size("result", output.size(), kind ? shape.size() : shape.outer * shape.inner);
  if (output.size() == 0) return;
  if (overlap(input.buffer(), output)) {
    const Buffer<T> apart = stream.empty<T>(output.size());
    fold<T, Combine>(stream, input, shape, identity, apart, kind);
    return stream.copy(apart, output);
  }
  const FoldShape runs = shape.runs();
  const auto run = [&](const Buffer<T>& to, const std::optional<Buffer<T>>& totals,
                       std::optional<ScanKind> writes) {
    launch<fold_runs<T, Combine>>(
        stream, grid_for(stream, runs.size()), input, to, totals, identity, runs.size(),
        shape.length, ExtentArgument(runs.length, runs.size(), 1),
        ExtentArgument(shape.inner, runs.size(), 1), input.is_contiguous(), writes);
  };
  if (runs.length == 1) return run(output, std::nullopt, kind);
  const TensorBuffer totals(stream.empty<T>(runs.size()), {runs.size()});
  run(totals.buffer(), std::nullopt, std::nullopt);
  if (!kind) return fold<T, Combine>(stream, totals, runs, identity, output, kind);
  const Buffer<T> scanned = stream.empty<T>(runs.size());
  fold<T, Combine>(stream, totals, runs, identity, scanned, ScanKind::inclusive);
  run(output, scanned, kind);
}

} // namespace detail

// `combine(a, b)` is a lambda without captures. It is associative, and gets the earlier element
// first. `identity` changes nothing on either side of it. Outputs are row-major.

/// `output` has an element for each position of the other axes.
template <class T, class Combine>
void reduce_with(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                 const std::type_identity_t<T>& identity, const Combine& /*combine*/,
                 const Buffer<T>& output) {
  detail::fold<T, Combine>(stream, input, detail::FoldShape::of(input.shape(), axis), identity,
                           output, std::nullopt);
}

template <class T, class Combine>
TensorBuffer<T> reduce_with(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                            const std::type_identity_t<T>& identity, const Combine& combine) {
  return detail::filled<T>(stream, detail::shape_without(input.shape(), axis),
                           [&](const Buffer<T>& output) {
                             reduce_with(stream, input, axis, identity, combine, output);
                           });
}

/// The running results along an axis. `output` may overlap `input`.
template <class T, class Combine>
void scan_with(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
               const std::type_identity_t<T>& identity, const Combine& /*combine*/,
               const Buffer<T>& output, ScanKind kind = ScanKind::inclusive) {
  detail::fold<T, Combine>(stream, input, detail::FoldShape::of(input.shape(), axis), identity,
                           output, kind);
}

template <class T, class Combine>
TensorBuffer<T> scan_with(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                          const std::type_identity_t<T>& identity, const Combine& combine,
                          ScanKind kind = ScanKind::inclusive) {
  return detail::filled<T>(stream, input.shape(), [&](const Buffer<T>& output) {
    scan_with(stream, input, axis, identity, combine, output, kind);
  });
}

} // namespace cube
