// Each step's sums are made apart. Those that the tensor cores cannot give are not finite (see
// narrowing.hpp), and the plane then computes that step in `f32`, as any plane but one of 32 does.

#include "dsl/operands.hpp"
#include "stdlib/shapes.hpp"
#include "stdlib/tile/weights.hpp"

namespace cube::detail {

class Decoder {
public:
  using ExactView = View<const Vector<f32>, Coordinates>;

  /// Calls `use` with the reader, if there is one.
  template <class Use>
  void with_reader(Use use) const {
    std::visit(
        [&](const auto& own) {
          if (own) use(*own);
        },
        reader);
  }

  /// It is null on a device that it does not suit.
  std::variant<Weights<f16>, Weights<bf16>> reader;
  ExactView view;
  Var<usize> rows;
  Var<usize> columns;
};

namespace {

u32 exact_width(const AnyOperand& weights) {
  return static_cast<u32>(std::gcd<std::size_t>(weights.matrix.shape[0], 4));
}

template <class F>
void add_exactly(const Decoder& decoder, const Var<usize>& first_row, const Var<u32>& step,
                 const Tile<F>& stored, const Fragment& sums, Where where) {
  const u32 width = decoder.view.width();
  const Var<usize> first = cast<usize>(step) * (weight_step / width);
  const Var<u32> vectors = cast<u32>(min(decoder.columns / width - first, weight_step / width));
  const auto add_row = [&](Held held) {
    const Var<usize> row = first_row + sums.position({held, {}}, where).first;
    cube_for (k, range(select(row < decoder.rows, vectors, 0))) {
      const Var<Vector<f32>> weights = decoder.view.read_unchecked({row, first + k});
      const auto add = [&](Held column) {
        const Var<u32> line = sums.position({held, column}, where).second;
        const ElementBits bits = sums.bits({held, column});
        bits.set<f32>(bits.get<f32>() +
                      dot(weights, cast<f32>(stored.vector({line, where}, k, width))));
      };
      sums.each(Fragment::Along::columns, 0, add, where);
    }
  };
  sums.each(Fragment::Along::rows, 0, add_row, where);
}

} // namespace

AnyWeightBlock::AnyWeightBlock(std::shared_ptr<const Decoder> decoder, const Var<usize>& first_row,
                               Count rows, const Var<u32>& step, Where where)
    : decoder_(std::move(decoder)), first_row_(first_row), rows_(static_cast<u32>(rows.value)),
      step_(step), made_at_(where) {
  if (rows.value < 16 || rows.value > 64 || rows.value % 16 != 0)
    builder::refuse("a WeightBlock has 16, 32, 48 or 64 rows, not " + std::to_string(rows.value),
                    where);
  decoder_->with_reader([&](const auto& reader) {
    const Var<u32> last_step = cast<u32>((decoder_->columns - 1) / weight_step);
    for (u32 row = 0; row < rows_; row += 8) {
      words_.push_back(reader.fetch(
          min(first_row + (row + unit_pos_plane() / 4), decoder_->rows - 1), min(step, last_step)));
    }
  });
}

AnyWeightBlock& AnyWeightBlock::operator=(const AnyWeightBlock& other) {
  if (this == &other) return *this;
  if (decoder_ != other.decoder_ || rows_ != other.rows_)
    builder::refuse("a WeightBlock is assigned one of another decoder, or of other rows",
                    other.made_at_);
  first_row_ = other.first_row_;
  step_ = other.step_;
  for (std::size_t i = 0; i < words_.size(); ++i)
    std::ranges::copy(other.words_[i], words_[i].begin());
  return *this;
}

void AnyWeightBlock::multiply(const TileBytes& right, Matrix<f32>& sums, Where where) const {
  builder::require_whole_plane(where);
  if (!right.is_transposed || right.row_bytes != 2 * weight_step ||
      fragment_of(sums).use != MatrixUse::sums || sums.rows() != rows_ ||
      sums.columns() != right.rows) {
    builder::refuse("with a WeightBlock of " + std::to_string(rows_) +
                        " rows, mma takes the transposed() of a tile of N x 128, and an "
                        "accumulator of those rows x N; this tile is stored as " +
                        std::to_string(right.rows) + " x " + std::to_string(right.row_bytes / 2) +
                        ", and the accumulator is " + shape_of(fragment_of(sums)),
                    where);
  }
  const auto add = [&]<class F>(const Weights<F>& reader) {
    const Tile<F> stored = Tile<F>(right).transposed();
    const auto slowly = [&] {
      add_exactly(*decoder_, first_row_, step_, stored, fragment_of(sums), where);
    };
    if (!reader) return slowly();
    Matrix<f32> part(MatrixUse::sums, rows_, sums.columns(), where);
    for (const u32 half : {0U, 1U})
      cube::mma(reader->matrix(words_, step_, half), partner_matrix(stored, 0, half), part, where);
    Var<bool> is_lost;
    for (u32 i = 0; i < part.size(); ++i) {
      const Var<f32> sum = reader->scaled(part.get(i));
      part.set(i, select(first_row_ + part.row(i) < decoder_->rows, sum, 0));
      is_lost |= !isfinite(sum);
    }
    cube_if (plane_any(is_lost)) {
      slowly();
    } cube_else {
      for (u32 i = 0; i < part.size(); ++i) sums.set(i, sums.get(i) + part.get(i));
    }
  };
  cube_if (cast<usize>(step_) * weight_step < decoder_->columns) std::visit(add, decoder_->reader);
}

void bind_decoder(Binder& binder, const AnyOperand& weights, DType type) {
  const Shape& shape = weights.matrix.shape;
  if (!weights.view || shape.size() != 2 || volume(shape) == 0)
    throw Error("a WeightDecoder takes a QuantizedTensor or a view of N x K that is not empty");
  if (const char* obstacle = obstacle_to_reading(weights))
    throw Error(std::string("a WeightDecoder cannot take these weights: ") + obstacle);
  dispatch<f16, bf16>(type, [&]<class F>(F /*zero*/) { binder.bind<Weights<F>>(weights); });
  binder.comptime(exact_width(weights));
  weights.view->bind(binder, exact_width(weights));
  for (const std::size_t extent : {shape[1], shape[0]}) binder.bind<Var<usize>>(extent);
}

DeclaredDecoder declare_decoder(const AnyOperand& weights, DType type) {
  decltype(Decoder::reader) reader;
  dispatch<f16, bf16>(type, [&]<class F>(F /*zero*/) {
    const Weights<F> own = cube::declare<Weights<F>>(weights);
    // A reader's table takes 32 KB.
    const bool suits =
        features().plane_dim == ir::warp_units && features().max_shared_bytes >= 48 * 1024;
    if (suits) own->prepare();
    reader = suits ? own : nullptr;
  });
  const auto decoder = std::make_shared<const Decoder>(
      Decoder{reader, weights.view->declare(exact_width(weights)), cube::declare<Var<usize>>(0),
              cube::declare<Var<usize>>(0)});
  return {decoder, decoder->rows, decoder->columns};
}

} // namespace cube::detail
