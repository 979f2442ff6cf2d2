// `mma` on the tensor cores, or emulated.

#include "dsl/cooperative.hpp"
#include "dsl/operands.hpp"
#include "dsl/tf32.hpp"

#include <cube/dsl/plane.hpp>

namespace cube::detail {
namespace {

using Words = std::vector<Var<u32>>;

/// The words of K in an atom, or its `f64`s.
constexpr u32 atom_k = 8;

/// The numbers that `mma` takes one word, or the two of an `f64`, for.
template <class Sum>
Var<Vector<Sum>> decoded(DType type, const Var<Vector<u32>>& words) {
  std::optional<Var<Vector<Sum>>> numbers;
  dispatch<f16, bf16, f32, f64, i8, u8, e4m3, e5m2>(type, [&]<class T>(T /*zero*/) {
    if constexpr (std::is_same_v<SumOf<T>, Sum>) numbers.emplace(cast<Sum>(bit_cast<T>(words)));
  });
  return numbers.value(); // NOLINT(*-optional-access): `mma` has matched the types
}

bool has_hardware(DType left, DType right) {
  const Features offered = features();
  if (left == DType::u8 || right == DType::u8) return offered.mma_u8;
  switch (left) {
  case DType::bf16: return offered.mma_bf16;
  case DType::f32: return offered.mma_tf32;
  case DType::f64: return offered.mma_f64;
  case DType::i8: return offered.mma_i8;
  default: return offered.mma_f16;
  }
}

/// An operand's part in one atom of K.
struct Atoms {
  DType type;
  Words words;
};

/// `f16` holds every 8-bit float. Both operands give the same half of each atom's K, in the same
/// order, which is all that a sum needs.
Atoms half_as_f16(const Atoms& all, MatrixUse use, u32 half) {
  const std::size_t rows = use == MatrixUse::left ? 2 : 1;
  Atoms result{DType::f16, {}};
  result.words.reserve(all.words.size());
  for (std::size_t atom = 0; atom < all.words.size(); atom += 2 * rows) {
    for (std::size_t i = 0; i < 2 * rows; ++i) {
      dispatch<e4m3, e5m2>(all.type, [&]<class T>(T /*zero*/) {
        const auto four = bit_cast<T>(splat(all.words[atom + half * rows + i % rows], 1));
        const auto first = static_cast<u32>(i / rows * 2);
        result.words.push_back(bit_cast<u32>(cast<f16>(lanes_of(four, first, 2)))[0]);
      });
    }
  }
  return result;
}

void multiply_in_hardware(const Atoms& a, const Atoms& b, Words& sums) {
  if (a.type == DType::e4m3 || a.type == DType::e5m2) {
    for (const u32 half : {0U, 1U}) {
      multiply_in_hardware(half_as_f16(a, MatrixUse::left, half),
                           half_as_f16(b, MatrixUse::right, half), sums);
    }
    return;
  }
  const std::size_t each = words_each(a.type);
  const std::size_t across = b.words.size() / (2 * each);
  const std::vector<Slot> x = slots_of_all(a.words);
  const std::vector<Slot> y = slots_of_all(b.words);
  const std::vector<Slot> z = slots_of_all(sums);
  const auto atom_of = [&](const std::vector<Slot>& slots, std::size_t number, std::size_t size) {
    return std::span(slots).subspan(number * size * each, size * each);
  };
  for (std::size_t atom = 0; atom < sums.size() / (4 * each); ++atom) {
    builder::mma(a.type, b.type, atom_of(x, atom / across, 4), atom_of(y, atom % across, 2),
                 atom_of(z, atom, 4), Where());
  }
}

/// For each of the unit's rows or columns of the accumulator, all of the atom's K. Four units have
/// each.
template <class Sum>
std::vector<Var<Vector<Sum>>> lines_of(MatrixUse use, const Atoms& atoms) {
  const std::size_t each = words_each(atoms.type);
  const bool is_left = use == MatrixUse::left;
  std::vector<Var<Vector<Sum>>> lines;
  for (std::size_t line = 0; line < atoms.words.size() / each / (is_left ? 2 : 1); ++line) {
    const Var<u32> holder = is_left ? Var<u32>(unit_pos_plane() / 4 * 4)
                                    : unit_pos_plane() % 4 * 8 + static_cast<u32>(line % 2 * 4);
    Words gathered;
    for (std::size_t k = 0; k < atom_k; ++k) {
      const std::size_t held = is_left ? line / 2 * 4 + k / 4 * 2 + line % 2 : line / 2 * 2 + k / 4;
      for (std::size_t part = 0; part < each; ++part)
        gathered.push_back(
            plane_shuffle(atoms.words[held * each + part], holder + static_cast<u32>(k % 4)));
    }
    lines.push_back(decoded<Sum>(atoms.type, concat(gathered)));
  }
  return lines;
}

template <class Sum>
void multiply_by_shuffles(const Atoms& a, const Atoms& b, const Fragment& sums) {
  const auto rows = lines_of<Sum>(MatrixUse::left, a);
  const auto columns = lines_of<Sum>(MatrixUse::right, b);
  sums.each(
      [&](Cursor at) {
        const Var<Vector<Sum>>& row = rows[at.row.fixed];
        Var<Sum> total = sums.bits(at).get<Sum>();
        for (u32 k = 0; k < row.width(); ++k) total += row[k] * columns[at.column.fixed][k];
        sums.bits(at).set(total);
      },
      Where());
}

template <class Sum>
void multiply_unrolled(const Fragment& left, const Fragment& right, Fragment& sums) {
  const std::size_t steps = left.columns / left.per_word() / atom_k;
  const auto part = [&](const Fragment& operand, std::size_t step) {
    const std::size_t count = operand.words.size() / steps;
    Atoms atoms{operand.type, {}};
    atoms.words.reserve(count);
    for (const Var<u32>& word : std::span(operand.words).subspan(step * count, count))
      atoms.words.push_back(operand.type == DType::f32 ? rounded_to_tf32(word) : word);
    return atoms;
  };
  for (std::size_t step = 0; step < steps; ++step) {
    const Atoms a = part(left, step);
    const Atoms b = part(right, step);
    has_hardware(a.type, b.type) ? multiply_in_hardware(a, b, sums.words)
                                 : multiply_by_shuffles<Sum>(a, b, sums);
  }
}

template <class Sum>
Var<Sum> number_at(const Fragment& operand, Cursor at) {
  const ElementBits bits = operand.bits(at);
  if constexpr (std::is_same_v<Sum, f64>) return bits.get<f64>();
  const Var<u32> word = operand.type == DType::f32 ? rounded_to_tf32(*bits.low) : *bits.low;
  return decoded<Sum>(operand.type, word)[0];
}

/// A block of the accumulator stays in registers while a loop goes along K.
template <class Sum>
void multiply_in_loops(const Fragment& left, const Fragment& right, const Fragment& sums) {
  const ir::FragmentLayout layout = layout_of(sums, Where());
  const u32 down = std::gcd(layout.rows.count, 4U);
  const u32 across = std::gcd(layout.columns.count, 4U);
  const Var<u32> first_member = unit_pos_plane() / layout.group * layout.group;
  cube_for (y, range<u32>(0, layout.rows.count, down)) {
    cube_for (x, range<u32>(0, layout.columns.count, across)) {
      const auto place = [&](u32 i) { return sums.bits({{i / across, &y}, {i % across, &x}}); };
      std::vector<Var<Sum>> block;
      block.reserve(std::size_t{down} * across);
      for (u32 i = 0; i < down * across; ++i) block.push_back(place(i).template get<Sum>());
      cube_for (k, range<u32>(0, left.columns).unroll(2)) {
        const Var<u32> held = k / layout.group;
        std::vector<Var<Sum>> b;
        b.reserve(across);
        for (u32 j = 0; j < across; ++j) b.push_back(number_at<Sum>(right, {{0, &k}, {j, &x}}));
        for (u32 i = 0; i < down; ++i) {
          const Var<Sum> a = plane_shuffle(number_at<Sum>(left, {{i, &y}, {0, &held}}),
                                           first_member + k % layout.group);
          for (u32 j = 0; j < across; ++j) block[i * across + j] += a * b[j];
        }
      }
      for (u32 i = 0; i < down * across; ++i) place(i).set(block[i]);
    }
  }
}

/// A unit's `n`th position along K stays its `n`th, in both operands, which is all that a sum
/// needs.
Fragment as_f16(const Fragment& narrow) {
  Fragment wide(DType::f16, narrow.use, narrow.rows, narrow.columns, Where());
  dispatch<e4m3, e5m2>(narrow.type, [&]<class T>(T /*zero*/) {
    wide.each([&](Cursor at) { wide.bits(at).set<f16>(cast<f16>(narrow.bits(at).get<T>())); },
              Where());
  });
  return wide;
}

void multiply_arrays(const Fragment& left, const Fragment& right, const Fragment& sums) {
  const auto memory = [](const Fragment& one) {
    return slots_of(one.array.value()).memory; // NOLINT(*-optional-access): a CPU's are arrays
  };
  builder::array_mma(left.type, right.type, {memory(left), memory(right), memory(sums)}, sums.rows,
                     sums.columns, left.columns, Where());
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
  const bool is_fp8 = left.type == DType::e4m3 || left.type == DType::e5m2;
  const auto* driver = builder::cooperative_mma_for(is_fp8 ? DType::f16 : left.type, where);
  plane_dim(where);
  if (driver != nullptr && is_fp8)
    return multiply_cooperatively(*driver, as_f16(left), as_f16(right), sums);
  if (driver != nullptr && left.type == right.type)
    return multiply_cooperatively(*driver, left, right, sums);
  if (builder::has_array_mma(where) && size_of(left.type) <= 2) {
    return is_fp8 ? multiply_arrays(as_f16(left), as_f16(right), sums)
                  : multiply_arrays(left, right, sums);
  }
  dispatch<f32, f64, i32>(sums.type, [&]<class Sum>(Sum /*zero*/) {
    sums.is_unrolled() ? multiply_unrolled<Sum>(left, right, sums)
                       : multiply_in_loops<Sum>(left, right, sums);
  });
}

} // namespace cube::detail
