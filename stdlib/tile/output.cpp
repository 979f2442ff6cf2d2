#include "stdlib/tile/output.hpp"
#include "ir/trace/pipelines.hpp"
#include "stdlib/shapes.hpp"

namespace cube {

using namespace detail;

namespace {

template <class Use>
void with_type(DType type, Use use) {
  dispatch<f16, bf16, f32, f64, i8, u8, i32, e4m3, e5m2>(type, use);
}

Var<bool> contains(const Output& out, const MatmulPosition& at) {
  Var<bool> is_inside = (at.batch < out.batches) & (at.row < out.rows) & (at.column < out.columns);
  if (!out.ends) return is_inside;
  const auto [begin, end] = out.rows_of_group(at.batch);
  return is_inside & (at.row >= begin) & (at.row < end);
}

Var<usize> index_of(const Output& out, const MatmulPosition& at) {
  return at.batch * out.batch_stride + at.row * out.row_stride +
         (out.is_dense ? at.column : at.column * out.column_stride);
}

/// The epilogue sees only elements that exist. `is_inside` promises that all do.
template <class C>
Var<Vector<C>> finished(const Output& out, const Run& sums, const MatmulPosition& first,
                        bool is_inside) {
  if (!out.epilogue) {
    return std::visit(
        [&]<class Sum>(const Sum& /*first*/) {
          std::vector<Sum> lanes;
          lanes.reserve(sums.size());
          for (const AnySum& sum : sums) lanes.push_back(std::get<Sum>(sum));
          return cast<C>(concat(lanes));
        },
        sums[0]);
  }
  std::vector<Var<SumOf<C>>> lanes(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Var<usize> column = first.column + i;
    cube_if (is_inside | contains(out, {first.batch, first.row, column}))
      lanes[i] = std::get<Var<SumOf<C>>>(
          out.epilogue({&sums[i], 1}, {out.first_batch + first.batch, first.row, column}));
  }
  return cast<C>(concat(lanes));
}

/// For an epilogue that takes two sums.
void write_combined(const Output& out, Run sums, const MatmulPosition& first, Where where) {
  Var<bool> is_writer = true;
  if (sums.size() == 1) {
    sums.push_back(std::visit(
        [&](const auto& sum) -> AnySum { return plane_shuffle_xor(sum, out.partner); }, sums[0]));
    is_writer = first.column % 2 == 0;
  }
  with_type(out.type, [&]<class C>(C /*zero*/) {
    for (std::size_t i = 0; i < sums.size(); i += 2) {
      const Var<usize> column = (first.column + i) / 2;
      const Var<usize> index = index_of(out, {first.batch, first.row, column});
      cube_if (is_writer & contains(out, {first.batch, first.row, first.column + i}))
        out.bytes.as<C>()[{index, where}] = cast<C>(std::get<Var<SumOf<C>>>(
            out.epilogue({&sums[i], 2}, {out.first_batch + first.batch, first.row, column})));
    }
  });
}

bool is_dense(const Lines& c) { return c.element_stride == 1; }

bool takes_pairs(const Lines& c) {
  return is_dense(c) && (c.length | c.line_stride | c.batch_stride) % 2 == 0;
}

AnySum sum_at(const Fragment& sums, Cursor at) {
  if (sums.type == DType::f32) return sums.bits(at).get<f32>();
  if (sums.type == DType::f64) return sums.bits(at).get<f64>();
  return sums.bits(at).get<i32>();
}

Lines lines_of(const MatmulOutputArgument& argument) {
  const AnyMatrix& tensor = argument.tensor;
  const Shape& shape = tensor.shape;
  const std::size_t rank = shape.size();
  return {tensor.bytes,
          tensor.type,
          argument.ends ? argument.ends->size()
          : rank == 3   ? shape[0]
                        : 1,
          shape[rank - 2],
          shape.back(),
          rank == 3 ? tensor.strides[0] : 0,
          tensor.strides[rank - 2],
          tensor.strides.back()};
}

} // namespace

void Output::store_pairs(const Fragment& sums, const MatmulPosition& first, Where where) const {
  for (u32 i = 0; i < sums.size; i += 2) {
    const Cursor at = sums.cursor(i, Where());
    const auto [row, column] = sums.position(at, Where());
    write({sum_at(sums, at), sum_at(sums, sums.cursor(i + 1, Where()))},
          {first.batch, first.row + row, first.column + column}, where);
  }
}

void Output::write(const Run& sums, const MatmulPosition& first, Where where) const {
  if (takes_two) return write_combined(*this, sums, first, where);
  const std::size_t width = takes_pairs && sums.size() % 2 == 0 ? 2 : 1;
  with_type(type, [&]<class C>(C /*zero*/) {
    for (std::size_t i = 0; i < sums.size(); i += width) {
      const MatmulPosition at{first.batch, first.row, first.column + i};
      const Var<usize> index = index_of(*this, at);
      const auto part = sums.begin() + static_cast<std::ptrdiff_t>(i);
      cube_if (contains(*this, at))
        bytes.as<C>(width)[{index / width, where}] =
            finished<C>(*this, {part, part + static_cast<std::ptrdiff_t>(width)}, at, true);
    }
  });
}

void Output::write(const Run& sums, const MatmulPosition& first, const Tile<u8>& tile,
                   const Var<u32>& row, const Var<u32>& column) const {
  with_type(type, [&]<class C>(C /*zero*/) {
    if (!takes_two) {
      tile.as<C>().vector(row, column / sums.size(), sums.size()) =
          finished<C>(*this, sums, first, false);
      return;
    }
    Var<SumOf<C>> result;
    cube_if (contains(*this, first))
      result = std::get<Var<SumOf<C>>>(
          epilogue(sums, {first_batch + first.batch, first.row, first.column / 2}));
    tile.as<C>()(row, column / 2) = cast<C>(result);
  });
}

MatmulPosition Output::position(const Var<usize>& row, const Var<usize>& column) const {
  if (group) return {*group, row, column};
  if (!is_batched) return {0, row, column};
  return {row / rows, row % rows, column};
}

Var<usize> Output::all_rows() const { return group ? rows : Var<usize>(batches * rows); }

std::pair<Var<usize>, Var<usize>> Output::rows_of_group(const Var<usize>& number) const {
  const Slice<const u32> all = ends.value().unchecked(); // NOLINT(*-optional-access)
  const Var<usize> own = min(number, batches - 1);
  const Var<u32> before = all[max(own, 1) - 1];
  return {select(own == 0, 0, before), all[own]};
}

void Parameter<Output>::bind(Binder& binder, const OutputArgument& argument) {
  const Lines& c = argument.lines;
  binder.comptime(std::tuple(c.type, is_dense(c), takes_pairs(c), c.batches > 1,
                             argument.epilogue != nullptr, argument.ends.has_value()));
  binder.bind<Slice<u8>>(c.bytes);
  for (const std::size_t size : {argument.first_batch, c.batches, c.count, c.length, c.batch_stride,
                                 c.line_stride, c.element_stride})
    binder.bind<Var<usize>>(size);
  if (argument.ends) binder.bind<Slice<const u32>>(*argument.ends);
  if (argument.epilogue != nullptr) argument.epilogue->bind(binder);
}

Output Parameter<Output>::declare(const OutputArgument& argument) {
  const Lines& c = argument.lines;
  const auto size = [] { return cube::declare<Var<usize>>(0); };
  return {c.type,
          is_dense(c),
          takes_pairs(c),
          c.batches > 1,
          argument.epilogue != nullptr && argument.epilogue->takes_two(),
          cube::declare<Slice<u8>>(c.bytes).unchecked(),
          size(),
          size(),
          size(),
          size(),
          size(),
          size(),
          size(),
          argument.ends ? std::optional(cube::declare<Slice<const u32>>(*argument.ends))
                        : std::nullopt,
          argument.epilogue != nullptr ? argument.epilogue->declare() : nullptr};
}

AnyMatrix detail::checked_output(AnyMatrix tensor) {
  if (tensor.shape.size() != 2 && tensor.shape.size() != 3)
    throw Error("matmul_output takes a tensor of two or three axes, not " +
                to_string(tensor.shape));
  with_type(tensor.type, [](auto /*zero*/) {});
  if (overlaps_itself({tensor.bytes, size_of(tensor.type), tensor.shape, tensor.strides}))
    throw Error("matmul_output cannot take a tensor that is broadcast, or whose elements overlap");
  return tensor;
}

Var<usize> MatmulOutput::batches() const { return output_->batches; }
Var<usize> MatmulOutput::rows() const { return output_->rows; }
Var<usize> MatmulOutput::columns() const { return output_->columns; }

void MatmulOutput::store(const Fragment& sums, const MatmulPosition& first, bool transposes,
                         Where where) const {
  if (sums.use != MatrixUse::sums || sums.type == DType::u32)
    builder::refuse("a MatmulOutput stores an accumulator of f32, f64 or i32", where);
  if (!output_->ends && !output_->is_batched) builder::declare_store_without_groups(where);
  const auto one_by_one = [&] {
    sums.each(
        [&](Cursor at) {
          const auto [y, x] = sums.position(at, where);
          output_->write(
              {sum_at(sums, at)},
              {first.batch, first.row + (transposes ? x : y), first.column + (transposes ? y : x)},
              where);
        },
        where);
  };
  if (transposes || !sums.is_unrolled() || !output_->takes_pairs) return one_by_one();
  cube_if (first.column % 2 == 0)
    output_->store_pairs(sums, first, where);
  cube_else
    one_by_one();
}

void Parameter<MatmulOutput>::bind(Binder& binder, const MatmulOutputArgument& argument) {
  binder.bind<Output>(
      OutputArgument{lines_of(argument), argument.epilogue.get(), 0, argument.ends});
}

MatmulOutput Parameter<MatmulOutput>::declare(const MatmulOutputArgument& argument) {
  return MatmulOutput(std::make_shared<const Output>(cube::declare<Output>(
      OutputArgument{lines_of(argument), argument.epilogue.get(), 0, argument.ends})));
}

} // namespace cube
