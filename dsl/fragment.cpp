#include "dsl/callback_body.hpp"
#include "dsl/operands.hpp"

#include <cube/dsl/plane.hpp>

#include <algorithm>

namespace cube::detail {
namespace {

/// Mesa's software driver bounds the iterations of all loops together, so these are unrolled.
constexpr u32 zeros_at_once = 8;
constexpr u32 columns_at_once = 2;

/// Along each axis, units differ by their group or by their place in it. Only an axis with runs of
/// one is ever looped over.
Var<u32> coordinate(const ir::FragmentAxis& axis, u32 group, Held held) {
  const Var<u32> first = held.counter != nullptr
                             ? Var<u32>((*held.counter + held.fixed) * axis.step)
                             : axis.at(held.fixed);
  if (axis.per_group != 0) return unit_pos_plane() / group * axis.per_group + first;
  if (axis.per_member == 0) return first;
  return unit_pos_plane() % group * axis.per_member + first;
}

void check_kind(DType type, MatrixUse use, i64 rows, i64 columns, Where where) {
  if (use == MatrixUse::sums ? size_of(type) < 4 : type == DType::i32 || type == DType::u32)
    builder::refuse("an accumulator is f32, f64, i32 or u32, and an operand is neither of the last "
                    "two; as_operand and store convert an accumulator",
                    where);
  const auto [row_step, column_step] = ir::atom_of(use, static_cast<u32>(size_of(type)));
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > ir::longest_fragment ||
      rows % row_step != 0 || columns % column_step != 0) {
    builder::refuse("this Matrix is a multiple of " + std::to_string(row_step) + " x " +
                        std::to_string(column_step) + " up to 256 x 256, so it cannot be " +
                        std::to_string(rows) + " x " + std::to_string(columns),
                    where);
  }
}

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

void to_left_operand(const Fragment& from, Fragment& to, Where where) {
  dispatch<f32, f64, i32, u32>(from.type, [&]<class T>(T /*zero*/) {
    dispatch<f16, bf16, f32, f64, i8, u8, e4m3, e5m2>(
        to.type, [&]<class U>(U /*zero*/) { convert_to_left<T, U>(from, to, where); });
  });
}

Fragment::Fragment(DType element, MatrixUse part, Count height, Count width, Where where)
    : type(element), use(part), rows(static_cast<u32>(height.value)),
      columns(static_cast<u32>(width.value)) {
  check_kind(type, use, height.value, width.value, where);
  allocate(where);
}

Fragment::Fragment(DType element, Along along, Count length, Where where)
    : type(element), use(MatrixUse::sums), rows(1), columns(1) {
  const bool has_rows = along == Along::rows;
  const i64 step = has_rows ? 16 : 8;
  if (length.value < 1 || length.value > ir::longest_fragment || length.value % step != 0) {
    builder::refuse(std::string("an accumulator's ") + (has_rows ? "rows" : "columns") +
                        " are a multiple of " + std::to_string(step) + " up to 256, not " +
                        std::to_string(length.value),
                    where);
  }
  (has_rows ? rows : columns) = static_cast<u32>(length.value);
  allocate(where);
}

void Fragment::allocate(Where where) {
  made_at = where;
  if (cube_dim(where) % plane_dim(where) != 0) {
    builder::refuse("a Matrix needs whole planes; use a cube of a multiple of " +
                        std::to_string(plane_dim(where)) + " units",
                    where);
  }
  size = layout_of(*this, where).size();
  if (plane_dim(where) == ir::warp_units) return words.resize(size * size_of(type) / 4);
  const Array<u32>& all = array.emplace(size * words_each(type), where);
  cube_for (i, range<u32>(0, size * words_each(type)).unroll(zeros_at_once)) all[i] = 0;
}

Fragment& Fragment::operator=(const Fragment& other) {
  if (this == &other) return *this;
  if (use != other.use) builder::refuse("a Matrix is assigned one of another use", other.made_at);
  check_shape(other.rows, other.columns, other.made_at);
  std::ranges::copy(other.words, words.begin());
  array = other.array;
  return *this;
}

void Fragment::each(Along along, u32 first, const std::function<void(Held)>& visit,
                    Where where) const {
  const ir::FragmentLayout layout = layout_of(*this, where);
  const u32 count = (along == Along::rows ? layout.rows : layout.columns).count;
  if (is_unrolled() || count - first <= 1) {
    if (first < count) trace_function(where, [&] { visit({first}); });
    for (u32 n = first + 1; n < count; ++n) visit({n});
    return;
  }
  const bool unrolls = along == Along::columns && first == 0 && count % (2 * columns_at_once) == 0;
  const u32 copies = unrolls ? columns_at_once : 1;
  const Range<u32> all = range<u32>(first, count, 1, where).unroll(copies);
  const Var<u32> n(builder::begin_for(slots_of(all), where));
  trace_function(where, [&] { visit({0, &n}); });
  builder::end_for();
}

void Fragment::each(const std::function<void(Cursor)>& visit, Where where) const {
  if (is_unrolled()) {
    trace_function(where, [&] { visit(cursor(0, where)); });
    for (u32 i = 1; i < size; ++i) visit(cursor(i, where));
    return;
  }
  each(
      Along::rows, 0,
      [&](Held row) { each(Along::columns, 0, [&](Held column) { visit({row, column}); }, where); },
      where);
}

Cursor Fragment::cursor(u32 i, Where where) const {
  const ir::FragmentLayout layout = layout_of(*this, where);
  if (i >= size) {
    builder::refuse("a unit holds " + std::to_string(size) +
                        " elements of this Matrix, so it has no element " + std::to_string(i),
                    where);
  }
  const auto [row, column] = layout.crossing(i);
  return {{row}, {column}};
}

Fragment::Position Fragment::position(Cursor at, Where where) const {
  const ir::FragmentLayout layout = layout_of(*this, where);
  return {coordinate(layout.rows, layout.group, at.row),
          coordinate(layout.columns, layout.group, at.column)};
}

ElementBits Fragment::bits(Cursor at) const {
  const ir::FragmentLayout layout = layout_of(*this, Where());
  if (rows == 1) at.row = {};
  if (columns == 1) at.column = {};
  const u32 each = words_each(type);
  const u32 fixed = layout.number({at.row.fixed, at.column.fixed});
  if (!array) {
    Var<u32>* low = &words.at(fixed * each / per_word());
    return {low, low + (each - 1), fixed % per_word(), per_word() > 1};
  }
  Var<u32> number = fixed;
  if (at.row.counter != nullptr) number += *at.row.counter * layout.columns.count;
  if (at.column.counter != nullptr) number += *at.column.counter;
  const Slice<u32> all = array->unchecked();
  return {&all[number * each], each == 2 ? &all[number * each + 1] : nullptr, 0, false};
}

u32 Fragment::run_length(bool along_rows, Where where) const {
  const ir::FragmentLayout layout = layout_of(*this, where);
  return is_unrolled() ? (along_rows ? layout.columns : layout.rows).run : 0;
}

u32 Fragment::group(Where where) const { return layout_of(*this, where).group; }

void Fragment::check_shape(u32 other_rows, u32 other_columns, Where where) const {
  if (rows == other_rows && columns == other_columns) return;
  if (rows == 1 || columns == 1) {
    builder::refuse(std::string(columns == 1 ? "a PerRow of " : "a PerColumn of ") +
                        std::to_string(rows * columns) + " is assigned one of " +
                        std::to_string(other_rows * other_columns),
                    where);
  }
  builder::refuse("a Matrix of " + shape_of(*this) + " meets one of " + std::to_string(other_rows) +
                      " x " + std::to_string(other_columns) + "; use a tile's part()",
                  where);
}

bool Fragment::load_at_once(const TileBytes& tile, Where where) {
  const bool is_left = use == MatrixUse::left;
  const bool transposes = is_left == tile.is_transposed;
  if (use == MatrixUse::sums || !is_unrolled() || words_each(type) == 2) return false;
  if (builder::has_load_matrix(where) && (!transposes || per_word() == 2)) {
    builder::load_matrix(tile_operand(tile, type), fragment_operand(*this), where);
    return true;
  }
  if (transposes) return false;
  const auto bytes = static_cast<u32>(size_of(type));
  // Stored rows that are eight apart have one swizzle, so their addresses differ by a constant.
  const ir::FragmentLayout layout = layout_of(*this, where);
  for (u32 i = 0; i < words.size(); ++i) {
    Cursor at = cursor(i * per_word(), where);
    const u32 line = is_left ? layout.rows.at(std::exchange(at.row.fixed, 0))
                             : layout.columns.at(std::exchange(at.column.fixed, 0));
    const auto [row, column] = position(at, where);
    const Var<u32> first =
        is_left ? tile.offset(row, column * bytes) : tile.offset(column, row * bytes);
    words[i] = tile.memory.as<u32>()[first / 4 + line * tile.panel_bytes / 4];
  }
  return true;
}

// The targets that have TMA have stmatrix. An accumulator's pairs are a left operand's words.
bool Fragment::store_at_once(const TileBytes& tile, DType element, Where where) const {
  if (!features(where).async_copies || use != MatrixUse::sums || type != DType::f32 ||
      (element != DType::f16 && element != DType::bf16) || columns % 16 != 0)
    return false;
  Fragment narrow(element, MatrixUse::left, rows, columns, where);
  to_left_operand(*this, narrow, where);
  builder::store_matrix(fragment_operand(narrow), tile_operand(tile, element), where);
  return true;
}

} // namespace cube::detail
