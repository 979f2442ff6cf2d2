// Activations of 8 bits times blocks of integers, on a CPU. A cube is one plane. Each unit keeps 32
// codes of its columns in registers while the rows pass by, and `dot4` multiplies them.

#include "stdlib/matmul/held_block.hpp"
#include "stdlib/matmul/problem.hpp"

#include <deque>

namespace cube::detail {
namespace {

constexpr u32 group = 32;
constexpr u32 tile_rows = 64;

/// The words for one group of a row. Within a tile, a group's rows lie together.
struct Record {
  static constexpr u32 scale = group / 4;
  /// Of its two halves, and then of both. They are floats, like the scale.
  static constexpr u32 sums = scale + 1;
  static constexpr u32 size = sums + 3;
};

/// The record of the tile's first row for this group, and the tile's rows.
std::pair<Var<usize>, Var<usize>> records_of(const Var<usize>& first_row, const Var<usize>& rows,
                                             const Var<usize>& groups, const Var<usize>& number) {
  const Var<usize> count = min(rows - first_row, tile_rows);
  return {first_row * groups + number * count, count};
}

/// A cube takes a row.
void arrange(Slice<const Vector<i32>> bytes, OperandScales scales, Slice<Vector<i32>> records,
             Var<usize> groups) {
  const Var<usize> row = cube_pos();
  cube_for (number, range(unit_pos(), groups, cube_dim())) {
    const Var<Vector<i32>> words = bytes[row * groups + number];
    std::array<Var<i32>, 2> sums;
    for (u32 i = 0; i < words.width(); ++i)
      sums.at(i / 4) = dot4(words[i], 0x01010101, sums.at(i / 4));
    const Var<Vector<f32>> floats{scales.at(row, number * group), cast<f32>(sums[0]),
                                  cast<f32>(sums[1]), cast<f32>(sums[0] + sums[1])};
    const Var<Vector<i32>> rest = bit_cast<i32>(floats);
    const Var<usize> first = records_of(row - row % tile_rows, cube_count(), groups, number).first;
    records[first + row % tile_rows] = concat(std::vector{words, rest});
  }
}

/// A row's group times a column's `parts`, without the row's scale.
Var<f32> product(const Var<Vector<i32>>& record, std::span<const BlockCodes> parts) {
  const auto words = static_cast<u32>(group / 4 / parts.size());
  std::optional<Var<f32>> total;
  for (u32 i = 0; i < parts.size(); ++i) {
    const BlockCodes& part = parts[i];
    const Var<f32> row_sum = bit_cast<f32>(record[Record::sums + (parts.size() == 1 ? 2 : i)]);
    Var<i32> sum;
    for (u32 j = 0; j < words; ++j) sum = dot4(part.words[j], record[i * words + j], sum);
    // These integers are exact as floats.
    Var<f32> exact = cast<f32>(sum);
    if (part.zero != 0) exact -= row_sum * part.zero;
    total.emplace(total ? Var<f32>(fma(exact, part.scale, *total)) : Var<f32>(exact * part.scale));
    if (part.minimum) *total -= row_sum * *part.minimum;
  }
  return total.value_or(0);
}

using Format = std::tuple<u32, u32, u32, decltype(BlockFormat::codes)>;

u32 columns_of_unit(const Features& features) { return features.plane_dim == 16 ? 2 : 1; }

void by_codes(Slice<const Vector<i32>> records, Slice<const u8> weights, Output out,
              Var<usize> blocks, Comptime<Format> format, Comptime<bool> has_one_row) {
  const u32 groups = std::get<0>(*format) / group;
  const u32 bytes = std::get<1>(*format);
  const u32 lanes = std::gcd(std::get<2>(*format), group);
  const u32 across = columns_of_unit(features());
  const Var<usize> all_rows = has_one_row ? Var<usize>(1) : out.rows;
  const Var<usize> down = (all_rows + (tile_rows - 1)) / tile_rows;
  const Var<usize> first_row = cube_pos() % down * tile_rows;
  const Var<usize> first_column = cube_pos() / down * (across * plane_dim()) + unit_pos();
  const Var<usize> rows = records_of(first_row, all_rows, 0, 0).second;
  const Slice<f32> sums = Array<f32>((has_one_row ? 1 : tile_rows) * across).unchecked();
  cube_for (i, range(rows * across)) sums[i] = 0;

  cube_for (block, range(blocks)) {
    std::deque<HeldBlock> held;
    for (u32 i = 0; i < across; ++i) {
      const Var<usize> column = min(first_column + i * plane_dim(), out.columns - 1);
      held.emplace_back(weights, column * (blocks * bytes) + block * bytes, bytes);
    }
    // With one row, finding a group's scales would take as long as its products.
    cube_for (number, range<u32>(0, groups).unroll(has_one_row ? groups : 1)) {
      std::vector<std::vector<BlockCodes>> columns(across);
      for (u32 i = 0; i < across; ++i) {
        for (u32 part = 0; part < group / lanes; ++part) {
          columns[i].push_back(
              std::get<3>(*format)(held[i].bytes(), number * (group / lanes) + part, lanes));
          if (4 * columns[i].back().words.width() != lanes)
            throw Error("a block format's codes must have a word for each four lanes");
        }
      }
      const Var<usize> first =
          records_of(first_row, all_rows, blocks * groups, block * groups + number).first;
      cube_for (row, range(rows)) {
        const Var<Vector<i32>> record = records.unchecked()[first + row];
        for (u32 i = 0; i < across; ++i)
          sums[row * across + i] +=
              product(record, columns[i]) * bit_cast<f32>(record[Record::scale]);
      }
    }
  }
  cube_for (row, range(rows)) {
    for (u32 i = 0; i < across; ++i)
      out.write({Var<f32>(sums[row * across + i])},
                {0, first_row + row, first_column + i * plane_dim()});
  }
}

} // namespace

bool multiply_codes(const Stream& stream, const QuantizedTensor& a, const AnyMatrix& bytes,
                    const AnyOperand& b, const AnyMatrix& c, const AnyEpilogue* epilogue) {
  const Features& features = stream.device().features();
  if (!is_like_cpu(features) || features.plane_dim < 2 || !b.blocks || !b.is_transposed || b.ends ||
      bytes.type != DType::i8 || c.type == DType::f64 || c.shape.size() != 2 ||
      scale_block(a).second % group != 0)
    return false;
  const BlockFormat& format = b.blocks->format;
  const std::size_t k = a.shape()[1];
  if (format.codes == nullptr || format.values % group != 0 || format.run % 16 != 0 ||
      format.bytes < quad || k % format.values != 0 || k > most_k_at_once)
    return false;
  for_each_problem(bytes, b, c, epilogue, [&](const Problem& problem) {
    const std::size_t rows = problem.c.count;
    const auto records =
        stream.empty<i32>(rows * (k / group) * Record::size).vectorized(Record::size);
    launch<arrange>(stream, {CubeCount{rows}, CubeDim{features.plane_dim}},
                    bytes.bytes.as<i32>().vectorized(group / 4), a, records, k / group);
    const std::size_t across =
        divide_up(problem.c.length, std::size_t{columns_of_unit(features)} * features.plane_dim);
    launch<by_codes>(stream,
                     {CubeCount{divide_up(rows, tile_rows) * across}, CubeDim{features.plane_dim}},
                     records, b.blocks->bytes, problem, k / format.values,
                     Format(format.values, format.bytes, format.run, format.codes), rows == 1);
    return true;
  });
  return true;
}

} // namespace cube::detail
