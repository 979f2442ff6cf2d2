#pragma once

// Weights that go from memory straight to the tensor cores' registers, as the left operand.
//
// `mma` wants four units to hold each row's elements in interleaved pairs. But a sum does not care
// for the order of its terms. So of each 128 weights of a row a unit takes the 32 that lie together
// in memory, and the other operand is first arranged in the order that this makes.

#include <cube/stdlib/decoder.hpp>

namespace cube {
namespace detail {

/// What a unit holds of a step: of one row, and of each of its rows.
using Words = std::vector<Var<u32>>;
using RowWords = std::vector<Words>;

/// The unit's number among the four that share a row.
inline Var<u32> quarter() { return unit_pos_plane() % 4; }

/// Weights whose rows go to shared memory as they are stored. There a unit takes a `span` of them,
/// and a step has four of those.
struct StagedForm {
  bool operator==(const StagedForm&) const = default;
  [[nodiscard]] u32 step_bytes() const { return 4 * span / piece_values * piece_bytes; }

  u32 span;
  /// A piece is a span, or a block of several.
  u32 piece_values;
  u32 piece_bytes;
  /// Of each step of each row; at most 32.
  u32 alignment;
  /// The shared memory that their reader takes.
  u32 table_bytes;
};

/// The piece in shared memory that holds a unit's span.
struct StagedPiece {
  /// The `index`th run of `count` bytes from `offset` on. Runs that share a word load it once.
  /// It may load the word after one that is not aligned.
  [[nodiscard]] Var<Vector<u8>> read(u32 offset, const Var<u32>& index, u32 count) const;

  Slice<const u8> stage;
  Var<u32> start;
  /// Of `start`.
  u32 alignment;
};

/// Some weights as `scale * (number - base) - minimum`.
template <class F>
struct Unscaled { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  Var<Vector<F>> numbers;
  /// A number of `F`.
  f32 base;
  Var<f32> scale;
  std::optional<Var<f32>> minimum = {};
};

/// A left operand with a K of 64, from 16 numbers of each of a unit's rows. Its rows `2 i` and
/// `2 i + 1` are those of the `i`th 16.
template <class F>
Matrix<F> left_matrix(const std::vector<Var<Vector<F>>>& rows) {
  const auto count = static_cast<u32>(rows.size());
  Matrix<F> left(MatrixUse::left, 8 * count, 64);
  for (u32 i = 0; i < count; ++i) {
    for (u32 pair = 0; pair < 8; ++pair) {
      const u32 word = (pair / 2 * (count / 2) + i / 2) * 4 + pair % 2 * 2 + i % 2;
      left.set(2 * word, lanes_of(rows[i], 2 * pair, 2));
    }
  }
  return left;
}

/// The right operand that it meets, from the same 16 of K in each of a unit's columns.
template <class F>
Matrix<F> right_matrix(const std::vector<Var<Vector<F>>>& columns) {
  const auto count = static_cast<u32>(columns.size());
  Matrix<F> right(MatrixUse::right, 64, 8 * count);
  for (u32 i = 0; i < count; ++i) {
    for (u32 atom = 0; atom < 4; ++atom)
      right.set(4 * (atom * count + i), lanes_of(columns[i], 4 * atom, 4));
  }
  return right;
}

/// What half a step of weights meets, from the `step`th 128 of a tile's rows.
template <class F>
Matrix<F> partner_matrix(const Tile<F>& tile, const Var<u32>& step, u32 half) {
  std::vector<Var<Vector<F>>> columns;
  for (u32 first = 0; first < tile.rows(); first += 8) {
    const auto eight = [&](u32 i) -> Var<Vector<F>> {
      return tile.vector(first + unit_pos_plane() / 4,
                         step * (weight_step / 8) + 4 * quarter() + 2 * half + i, 8);
    };
    columns.push_back(concat(std::vector{eight(0), eight(1)}));
  }
  return right_matrix(columns);
}

/// How a unit reads its 32 weights of a step, or its span of a staged one.
template <class F>
class WeightReader {
public:
  virtual ~WeightReader() = default;

  /// The whole cube calls this before it decodes.
  virtual void prepare() {}
  /// Only loads, if it can, so that nothing waits for memory yet.
  [[nodiscard]] virtual Words fetch(const Var<usize>& row, const Var<u32>& step) const = 0;
  /// The first or the second 16.
  [[nodiscard]] virtual Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                              u32 half) const = 0;

  /// What is not staged of a row's `number`th span, which may lie past its end. For a scheme's
  /// span of 32, that is what `fetch` gives after the values.
  [[nodiscard]] virtual Words fetch_beside(const Var<usize>& /*row*/, const Var<u32>& /*number*/,
                                           u32 /*span*/) const {
    return {};
  }
  /// The 16 from the span's `first` on. By default they are stored as `F`.
  [[nodiscard]] virtual Var<Vector<F>> decode_staged(const StagedPiece& piece, u32 /*span*/,
                                                     const Words& /*beside*/, u32 first) const {
    return bit_cast<F>(piece.read(2 * first, 0, 32));
  }

  /// The weights of a span that share a scale; 0 if it has no `unscaled`.
  [[nodiscard]] virtual u32 scale_reach(u32 /*span*/) const { return 0; }
  /// `decode_staged`, without the work that can be done once for all that share a scale.
  [[nodiscard]] virtual Unscaled<F> unscaled(const StagedPiece& piece, u32 span,
                                             const Words& beside, u32 first) const {
    return {decode_staged(piece, span, beside, first), 0, 1};
  }

  /// Applies what the decoded weights lack to a sum of their products. If that is then not
  /// finite, it must be computed again.
  [[nodiscard]] virtual Var<f32> scaled(const Var<f32>& sum) const { return sum; }

  /// Half a step.
  [[nodiscard]] Matrix<F> matrix(const RowWords& rows, const Var<u32>& step, u32 half) const {
    std::vector<Var<Vector<F>>> lanes;
    lanes.reserve(rows.size());
    for (const Words& row : rows) lanes.push_back(decode(row, step, half));
    return left_matrix(lanes);
  }
};

/// The parameter. Its argument is an `AnyOperand` that is transposed, and has a view.
template <class F>
using Weights = std::shared_ptr<WeightReader<F>>;

enum class Reading : u8 { view, scheme, blocks };

inline std::size_t k_of(const AnyOperand& weights) { return weights.matrix.shape.rbegin()[1]; }

/// Whether the blocks can be loaded 8 bytes at a time.
bool has_whole_pairs(const BlockSource& source);
/// For rows of whole blocks, and of a multiple of 32 values.
template <class F>
Weights<F> block_reader(const AnyOperand& weights, const BlockSource& source,
                        const Slice<const u8>& bytes, const Var<usize>& k_size);

/// Whether `scheme_reader` takes them.
bool suits_scheme_reader(const AnyOperand& weights, const QuantScheme& scheme);
/// The shared memory that it takes.
u32 table_bytes_for(const QuantScheme& scheme);
/// `parts` are the values, the scales, the global factor and the zero points.
template <class F>
Weights<F> scheme_reader(const AnyOperand& weights, const QuantScheme& scheme,
                         const std::vector<Slice<const u8>>& parts, const Var<usize>& k_size);

Reading reading_for(const AnyOperand& weights);
/// Why these weights cannot be read so; null if they can.
const char* obstacle_to_reading(const AnyOperand& weights);
/// The place in a step of the weight that a `Matrix` holds at k = `held`.
Var<u32> place_in_step(const Var<u32>& held);

struct StagedRows {
  Buffer<u8> bytes;
  std::size_t stride;
  /// Of a row.
  std::size_t length;
  StagedForm form;
};

/// Nothing if the weights cannot be staged.
std::optional<StagedRows> staged_rows(const AnyOperand& weights);

} // namespace detail

template <class F>
struct Parameter<detail::Weights<F>> {
  static void bind(Binder& binder, const detail::AnyOperand& weights);
  static detail::Weights<F> declare(const detail::AnyOperand& weights);
};

} // namespace cube
