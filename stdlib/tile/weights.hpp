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

inline Words joined(const Var<Vector<u32>>& nibbles, const Words& scales) {
  Words words{nibbles[0], nibbles[1], nibbles[2], nibbles[3]};
  std::ranges::copy(scales, std::back_inserter(words));
  return words;
}

/// The unit's number among the four that share a row.
inline Var<u32> quarter() { return unit_pos_plane() % 4; }

/// How a unit reads its 32 weights of a step.
template <class F>
class WeightReader {
public:
  virtual ~WeightReader() = default;

  /// The whole cube calls this before it decodes.
  virtual void prepare() {}
  /// Only loads, if it can, so that nothing waits for memory yet.
  [[nodiscard]] virtual Words fetch(const Var<usize>& row, const Var<u32>& step) const = 0;
  /// For `NibbleRows`, what `fetch` gives after the nibbles.
  [[nodiscard]] virtual Words fetch_scales(const Var<usize>& /*row*/,
                                           const Var<u32>& /*step*/) const {
    return {};
  }
  /// The first or the second 16.
  [[nodiscard]] virtual Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                              u32 half) const = 0;
  /// The other operand's 16 numbers that those meet. `eight(i)` reads the `i`th 8 of the step.
  [[nodiscard]] virtual Var<Vector<F>>
  partners(u32 half, const std::function<Var<Vector<F>>(const Var<u32>&)>& eight) const {
    const Var<u32> first = 4 * quarter() + 2 * half;
    return concat(std::vector{eight(first), eight(first + 1)});
  }
  /// Applies what the decoded weights lack to a sum of their products. If that is then not
  /// finite, it must be computed again.
  [[nodiscard]] virtual Var<f32> scaled(const Var<f32>& sum) const { return sum; }

  /// Half a step. Rows `2 i` and `2 i + 1` are the unit's two of the `i`th 16.
  [[nodiscard]] Matrix<F> matrix(const RowWords& rows, const Var<u32>& step, u32 half) const {
    const auto count = static_cast<u32>(rows.size());
    Matrix<F> weights(MatrixUse::left, 8 * count, weight_step / 2);
    for (u32 i = 0; i < count; ++i) {
      const Var<Vector<F>> lanes = decode(rows[i], step, half);
      for (u32 pair = 0; pair < 8; ++pair) {
        const u32 word = (pair / 2 * (count / 2) + i / 2) * 4 + pair % 2 * 2 + i % 2;
        weights.set(2 * word, lanes_of(lanes, 2 * pair, 2));
      }
    }
    return weights;
  }

  /// What that meets, from the `step`th 128 of a tile's rows.
  [[nodiscard]] Matrix<F> partner_matrix(const Tile<F>& tile, const Var<u32>& step,
                                         u32 half) const {
    const u32 across = tile.rows() / 8;
    Matrix<F> right(MatrixUse::right, weight_step / 2, tile.rows());
    for (u32 i = 0; i < across; ++i) {
      const Var<Vector<F>> lanes = partners(half, [&](const Var<u32>& eight) {
        return tile.vector(8 * i + unit_pos_plane() / 4, step * (weight_step / 8) + eight, 8);
      });
      for (u32 atom = 0; atom < 4; ++atom)
        right.set(4 * (atom * across + i), lanes_of(lanes, 4 * atom, 4));
    }
    return right;
  }
};

/// The parameter. Its argument is an `AnyOperand` that is transposed.
template <class F>
using Weights = std::shared_ptr<WeightReader<F>>;

enum class Reading : u8 { view, nibbles, q4_k, blocks };

inline std::size_t k_of(const AnyOperand& weights) { return weights.matrix.shape.rbegin()[1]; }

/// Whether the blocks can be loaded 8 bytes at a time.
bool has_whole_pairs(const BlockSource& source);
/// For rows of whole blocks, and of a multiple of 32 values.
template <class F>
Weights<F> block_reader(const AnyOperand& weights, const BlockSource& source,
                        const Slice<const u8>& bytes, const Var<usize>& k_size);

Reading reading_for(const AnyOperand& weights);
/// Why these weights cannot be read so; null if they can.
const char* obstacle_to_reading(const AnyOperand& weights);
/// The place in a step of the weight that a `Matrix` holds at k = `held`.
Var<u32> place_in_step(const Var<u32>& held, Reading reading);

/// Weights whose rows are 128 bytes of nibbles for each two steps, each after a `gap`.
struct NibbleRows {
  TensorBuffer<u8> bytes;
  u32 gap;
  /// The shared memory that their reader takes.
  u32 table_bytes;
};

std::optional<NibbleRows> nibble_rows(const AnyOperand& weights);

} // namespace detail

template <class F>
struct Parameter<detail::Weights<F>> {
  static void bind(Binder& binder, const detail::AnyOperand& weights);
  static detail::Weights<F> declare(const detail::AnyOperand& weights);
};

} // namespace cube
