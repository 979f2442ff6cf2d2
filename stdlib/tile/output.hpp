#pragma once

#include "stdlib/tile/lines.hpp"

#include <cube/stdlib/output.hpp>

namespace cube {
namespace detail {

/// The sums of neighbouring columns of one row.
using Run = std::vector<AnySum>;

struct OutputArgument {
  const Lines& lines;
  const AnyEpilogue* epilogue;
  /// The number of batches before these, for the epilogue.
  std::size_t first_batch;
  /// With these, the batches are groups of the rows of one matrix.
  std::optional<Buffer<u32>> ends;
};

/// What a `MatmulOutput` is made of. If its epilogue takes two sums, its columns count those.
struct Output {
  /// An accumulator of a plane of 32, from an even column on.
  void store_pairs(const Fragment& sums, const MatmulPosition& first,
                   Where where = Where::current()) const;
  /// The run starts at a multiple of its length. What lies outside the output is left out.
  /// An epilogue that takes two sums needs an even run, or else the other one in `partner`.
  void write(const Run& sums, const MatmulPosition& first, Where where = Where::current()) const;
  /// The same, to a tile's `row` from `column` on. For an epilogue of two sums, the run is those.
  void write(const Run& sums, const MatmulPosition& first, const Tile<u8>& tile,
             const Var<u32>& row, const Var<u32>& column) const;
  /// For a row that is counted through all batches.
  [[nodiscard]] MatmulPosition position(const Var<usize>& row, const Var<usize>& column) const;
  /// The end of those rows.
  [[nodiscard]] Var<usize> all_rows() const;
  /// The first row of a group, and its end.
  [[nodiscard]] std::pair<Var<usize>, Var<usize>> rows_of_group(const Var<usize>& number) const;

  DType type;
  /// A kernel must know this, or a CPU scatters neighbouring columns one by one.
  bool is_dense;
  /// Whether two columns can be stored at once.
  bool takes_pairs;
  bool is_batched;
  bool takes_two;
  Slice<u8> bytes;
  Var<usize> first_batch;
  Var<usize> batches;
  Var<usize> rows;
  Var<usize> columns;
  Var<usize> batch_stride;
  Var<usize> row_stride;
  Var<usize> column_stride;
  std::optional<Slice<const u32>> ends;
  TracedEpilogue epilogue;
  /// The only group that this cube computes. Rows are then counted as in one batch.
  std::optional<Var<usize>> group = {};
  /// The unit that writes the neighbouring column at the same time has its number xor this.
  u32 partner = 1;
};

} // namespace detail

template <>
struct Parameter<detail::Output> {
  static void bind(Binder& binder, const detail::OutputArgument& argument);
  static detail::Output declare(const detail::OutputArgument& argument);
};

} // namespace cube
