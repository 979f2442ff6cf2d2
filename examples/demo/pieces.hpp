#pragma once

// Cuts a tensor into pieces of bounded size, along the borders of every scheme's blocks.

#include <cube/cube.hpp>

#include <numeric>

namespace demo {

/// `read(begin, end)` gives elements in row-major order. `visit(elements, shape, is_whole)` gets
/// each piece.
template <class Read, class Visit>
void for_each_piece(const cube::Shape& shape, Read read, Visit visit) {
  constexpr std::size_t most = std::size_t{1} << 24U;
  constexpr std::size_t block = 128;
  const std::size_t columns = shape.back();
  const std::size_t rows = shape.rbegin()[1];
  const std::size_t matrices =
      std::accumulate(shape.begin(), shape.end() - 2, std::size_t{1}, std::multiplies());
  const std::size_t across = std::min(columns, most / block);
  const std::size_t down = std::min(rows, most / across / block * block);
  const std::size_t deep = across == columns && down == rows ? most / across / down : 1;

  for (std::size_t matrix = 0; matrix < matrices; matrix += deep) {
    for (std::size_t row = 0; row < rows; row += down) {
      for (std::size_t column = 0; column < columns; column += across) {
        const cube::Shape piece{std::min(deep, matrices - matrix), std::min(down, rows - row),
                                std::min(across, columns - column)};
        const std::size_t first = (matrix * rows + row) * columns + column;
        const bool has_gaps = across != columns;
        auto elements = read(first, first + piece[2] * (has_gaps ? 1 : piece[0] * piece[1]));
        for (std::size_t line = 1; has_gaps && line < piece[1]; ++line) {
          const auto more = read(first + line * columns, first + line * columns + piece[2]);
          elements.insert(elements.end(), more.begin(), more.end());
        }
        visit(elements, piece, piece == cube::Shape{matrices, rows, columns});
      }
    }
  }
}

} // namespace demo
