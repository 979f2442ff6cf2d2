#include "dsl/operands.hpp"

#include <cube/stdlib/fragments.hpp>

namespace cube::detail {
namespace {

/// A unit's `n`th column of a left operand, in one of its rows. Where the accumulator has other
/// runs of columns, another unit of the group has the element, in a place that depends on who asks.
template <class T>
Var<T> fetched(const Fragment& from, const ir::FragmentAxis& wanted, u32 row, u32 n, Where where) {
  const ir::FragmentLayout layout = layout_of(from, where);
  const ir::FragmentAxis& held = layout.columns;
  const auto own = [&](u32 column) { return from.bits({{row}, {column}}).get<T>(); };
  if (wanted.run == held.run) return own(n);

  const auto place = [&](const auto& column) {
    return column / held.step * held.run + column % held.run;
  };
  const Var<u32> column = unit_pos_plane() % layout.group * wanted.per_member + wanted.at(n);
  const Var<u32> holder = column % held.step / held.run;
  // The first and the last unit of the group ask for the only two places.
  const u32 first = place(wanted.at(n));
  const u32 last = place(wanted.at(n) + (layout.group - 1) * wanted.per_member);
  const Var<T> from_first = plane_shuffle(own(first), {holder, where}, layout.group);
  const Var<T> from_last = plane_shuffle(own(last), {holder, where}, layout.group);
  return select(place(column) == first, from_first, from_last);
}

template <class T, class U>
void convert_to_left(const Fragment& from, Fragment& to, Where where) {
  if (!to.is_unrolled()) {
    to.each([&](Cursor at) { to.bits(at).set<U>(cast<U>(from.bits(at).get<T>(), where)); }, where);
    return;
  }
  const ir::FragmentLayout layout = layout_of(to, where);
  // The hardware converts a word's elements together.
  for (u32 first = 0; first < to.size; first += to.per_word()) {
    std::vector<Var<T>> lanes;
    for (u32 i = first; i < first + to.per_word(); ++i) {
      const auto [row, column] = layout.crossing(i);
      lanes.push_back(fetched<T>(from, layout.columns, row, column, where));
    }
    const Var<Vector<u32>> words = bit_cast<u32>(cast<U>(concat(lanes), where));
    for (u32 i = 0; i < words.width(); ++i) to.words[first * sizeof(U) / 4 + i] = words[i];
  }
}

} // namespace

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

void to_left_operand(const Fragment& from, Fragment& to, Where where) {
  dispatch<f32, f64, i32, u32>(from.type, [&]<class T>(T /*zero*/) {
    dispatch<f16, bf16, f32, f64, i8, u8, e4m3, e5m2>(
        to.type, [&]<class U>(U /*zero*/) { convert_to_left<T, U>(from, to, where); });
  });
}

} // namespace cube::detail
