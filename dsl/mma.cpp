#include "dsl/operands.hpp"

#include <cube/dsl/plane.hpp>

namespace cube::detail {
namespace {

using Words = std::vector<Var<u32>>;

/// The K of an atom.
constexpr u32 atom_words = 8;

/// To nearest, with ties away from zero.
Words rounded_to_tf32(Words words) {
  for (Var<u32>& word : words)
    word = select((word & 0x7FFFFFFF) > 0x7F800000, 0x7FC00000, (word + 0x1000) & 0xFFFFE000);
  return words;
}

/// Adds the products of two words' elements to a sum.
void add_products(DType type, const Var<u32>& a, const Var<u32>& b, Var<u32>& sum) {
  dispatch<f16, bf16, f32, i8, e4m3, e5m2>(type, [&]<class T>(T /*zero*/) {
    using Sum = SumOf<T>;
    const Var<Vector<Sum>> left = cast<Sum>(bit_cast<T>(splat(a, 1)));
    const Var<Vector<Sum>> right = cast<Sum>(bit_cast<T>(splat(b, 1)));
    Var<Sum> total = bit_cast<Sum>(sum);
    for (u32 lane = 0; lane < left.width(); ++lane) total += left[lane] * right[lane];
    sum = bit_cast<u32>(total);
  });
}

bool has_hardware(DType type) {
  const Features offered = features();
  return (type == DType::f16 && offered.mma_f16) || (type == DType::bf16 && offered.mma_bf16) ||
         (type == DType::f32 && offered.mma_tf32) || (type == DType::i8 && offered.mma_i8);
}

/// All words of K of one of the unit's rows or columns. `holder` is the first of the four
/// units that have them.
Words gathered(const Var<u32>& low, const Var<u32>& high, const Var<u32>& holder) {
  Words words;
  words.reserve(atom_words);
  for (u32 i = 0; i < atom_words; ++i)
    words.push_back(plane_shuffle(i < 4 ? low : high, holder + i % 4));
  return words;
}

/// The unit's rows or columns of one atom of K, with all their words.
std::vector<Words> lines_of(MatrixUse use, std::span<const Var<u32>> words) {
  std::vector<Words> lines;
  for (std::size_t i = 0; i < words.size() / (use == MatrixUse::left ? 2 : 1); ++i) {
    const std::size_t atom = i / 2;
    lines.push_back(
        use == MatrixUse::left
            ? gathered(words[4 * atom + i % 2], words[4 * atom + 2 + i % 2],
                       unit_pos_plane() / 4 * 4)
            : gathered(words[2 * atom], words[2 * atom + 1], unit_pos_plane() % 4 * 8 + i % 2 * 4));
  }
  return lines;
}

/// One atom of K.
void multiply_atoms(DType type, std::span<const Var<u32>> a, std::span<const Var<u32>> b,
                    Words& sums) {
  const std::size_t across = b.size() / 2;
  if (has_hardware(type)) {
    for (std::size_t atom = 0; atom < sums.size() / 4; ++atom) {
      const auto x = a.subspan(atom / across * 4);
      const auto y = b.subspan(atom % across * 2);
      const auto z = std::span(sums).subspan(atom * 4);
      builder::mma(type,
                   std::array{slot_of(x[0]), slot_of(x[1]), slot_of(x[2]), slot_of(x[3]),
                              slot_of(y[0]), slot_of(y[1])},
                   std::array{slot_of(z[0]), slot_of(z[1]), slot_of(z[2]), slot_of(z[3])}, Where());
    }
    return;
  }
  const std::vector<Words> rows = lines_of(MatrixUse::left, a);
  const std::vector<Words> columns = lines_of(MatrixUse::right, b);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Words& row = rows[i / 4 / across * 2 + i / 2 % 2];
    const Words& column = columns[i / 4 % across * 2 + i % 2];
    for (u32 word = 0; word < atom_words; ++word)
      add_products(type, row[word], column[word], sums[i]);
  }
}

} // namespace

void mma(const Fragment& left, const Fragment& right, Fragment& sums, Where where) {
  if (left.use != MatrixUse::left || right.use != MatrixUse::right || sums.use != MatrixUse::sums)
    builder::refuse("mma takes matrices whose uses are left, right and sums, in that order", where);
  if (left.columns != right.rows || left.rows != sums.rows || right.columns != sums.columns) {
    builder::refuse("mma cannot add the product of " + shape_of(left) + " and " + shape_of(right) +
                        " to " + shape_of(sums),
                    where);
  }
  const bool has_atoms = plane_dim(where) == ir::warp_units;
  const Words a = left.type == DType::f32 ? rounded_to_tf32(left.words) : left.words;
  const Words b = left.type == DType::f32 ? rounded_to_tf32(right.words) : right.words;
  const std::size_t k_words = left.columns / left.per_word();
  if (has_atoms) {
    const std::size_t steps = k_words / atom_words;
    const auto part = [&](const Words& all, std::size_t step) {
      return std::span(all).subspan(step * all.size() / steps, all.size() / steps);
    };
    for (std::size_t step = 0; step < steps; ++step)
      multiply_atoms(left.type, part(a, step), part(b, step), sums.words);
    return;
  }
  const std::size_t across = b.size() / k_words;
  for (std::size_t word = 0; word < k_words; ++word) {
    for (std::size_t i = 0; i < sums.words.size(); ++i)
      add_products(left.type, a[i / across * k_words + word], b[i % across * k_words + word],
                   sums.words[i]);
  }
}

} // namespace cube::detail
