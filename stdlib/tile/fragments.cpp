#include "dsl/operands.hpp"

#include <cube/stdlib/fragments.hpp>

namespace cube::detail {

FragmentShape common_shape(std::initializer_list<const Fragment*> all, DType result, Where where) {
  builder::require_whole_plane(where);
  FragmentShape shape{(*all.begin())->use, 1, 1};
  for (const Fragment* one : all) {
    shape.rows = std::max(shape.rows, one->rows);
    shape.columns = std::max(shape.columns, one->columns);
  }
  for (const Fragment* one : all) {
    if (one->use != shape.use) {
      builder::refuse("elementwise takes matrices of one use, and a PerRow or a PerColumn only "
                      "with an accumulator",
                      where);
    }
    if ((one->rows != 1 && one->rows != shape.rows) ||
        (one->columns != 1 && one->columns != shape.columns)) {
      builder::refuse("elementwise cannot broadcast " + shape_of(*one) + " to " +
                          std::to_string(shape.rows) + " x " + std::to_string(shape.columns),
                      where);
    }
    if (shape.use != MatrixUse::sums && size_of(one->type) != size_of(result)) {
      builder::refuse("an operand's elements keep their size in elementwise; convert the result "
                      "back with cast<T>(x)",
                      where);
    }
  }
  return shape;
}

void check_accumulator(const Fragment& matrix, const char* name, Where where) {
  builder::require_whole_plane(where);
  if (matrix.use != MatrixUse::sums)
    builder::refuse(std::string(name) + " takes an accumulator, which has MatrixUse::sums", where);
}

} // namespace cube::detail
