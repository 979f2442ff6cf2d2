// Operations on whole fragments.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 rows = 32;
constexpr u32 columns = 40;
constexpr std::size_t count = std::size_t{rows} * columns;

Grid one_plane() { return one_cube(device().features().plane_dim); }

template <class T>
std::vector<T> numbers(std::size_t size, u64 seed = 1) {
  std::mt19937_64 random(seed);
  return tabulate<T>(size, [&](std::size_t) { return static_cast<f32>(random() % 15) - 7; });
}

template <class T>
Matrix<T> accumulator(const Slice<const T>& from, u32 width = columns) {
  Matrix<T> matrix(MatrixUse::sums, rows, width);
  matrix.load(from, width);
  return matrix;
}

/// Sums, greatest and least of the rows, and then of the columns.
template <class T>
void reductions(Slice<T> out, Slice<const T> in) {
  const Matrix<T> matrix = accumulator(in);
  u32 first = 0;
  const auto put = [&](const auto& line, u32 length) {
    line.store(out.slice(first, first + length));
    first += length;
  };
  for (const auto& line : {row_sum(matrix), row_max(matrix), row_min(matrix)}) put(line, rows);
  for (const auto& line : {column_sum(matrix), column_max(matrix), column_min(matrix)})
    put(line, columns);
}

void broadcasts(Slice<i32> out, Slice<const f32> in, Slice<const f16> down,
                Slice<const i32> across) {
  PerRow<f32> by_row(rows);
  PerColumn<i32> by_column(columns);
  by_row.load(down);
  by_column.load(across);
  const Matrix<i32> outer =
      elementwise(by_row, by_column, [](auto y, auto x) { return cast<i32>(y) * x; });
  const auto sum = elementwise(accumulator(in), outer, PerColumn<i32>(columns, 1000),
                               [](auto a, auto b, auto c) { return cast<i32>(a) + b + c; });
  masked(sum, -1, [](auto row, auto column) { return column <= row; }).store(out, columns);
}

/// Twice `a`, times `b`, which is stored by columns.
template <class T>
void chained(Slice<SumOf<T>> out, Slice<const f32> a, Slice<const T> b) {
  const Matrix<T> left = elementwise(as_operand<T>(accumulator(a, 64)),
                                     [](auto x) { return cast<T>(cast<f32>(x) * 2); });
  Matrix<T> right(MatrixUse::right, 64, 8);
  right.load(b, 64, MatrixOrder::column_major);
  Matrix<SumOf<T>> sums(MatrixUse::sums, rows, 8);
  mma(left, right, sums);
  sums.store(out, 8);
}

template <class Body>
std::string refusal_in_plane(Body body) {
  return refusal([&] { run_body<f32>(one_plane(), 1, body); });
}

} // namespace

TEST_CASE_TEMPLATE("a fragment is reduced along its rows and its columns", T, f32, f64, i32, u32) {
  const auto in = tabulate<T>(count, [](std::size_t i) {
    return static_cast<f64>(i * 7919 % 1009) - (std::is_signed_v<T> ? 500 : 0);
  });
  std::vector<T> wanted;
  for (const bool by_row : {true, false}) {
    for (const int kind : {0, 1, 2}) {
      for (u32 line = 0; line < (by_row ? rows : columns); ++line) {
        const auto all = tabulate<T>(by_row ? columns : rows, [&](std::size_t i) {
          return in[by_row ? std::size_t{line} * columns + i : i * columns + line];
        });
        wanted.push_back(kind == 0   ? std::accumulate(all.begin(), all.end(), T())
                         : kind == 1 ? std::ranges::max(all)
                                     : std::ranges::min(all));
      }
    }
  }
  CHECK_SAME((run<reductions<T>, T>(one_plane(), wanted.size(), device().upload(in))), wanted);
}

TEST_CASE("elementwise broadcasts rows and columns, and masked goes by position") {
  const auto in = numbers<f32>(count);
  const auto down = numbers<f16>(rows - 3, 2);
  const auto across = numbers<i32>(columns, 3);
  const auto got = run<broadcasts, i32>(one_plane(), count, device().upload(in),
                                        device().upload(down), device().upload(across));
  CHECK_SAME(got, tabulate<i32>(count, [&](std::size_t i) {
               const std::size_t y = i / columns;
               const std::size_t x = i % columns;
               const i32 factor = y < down.size() ? static_cast<i32>(static_cast<f32>(down[y])) : 0;
               return x > y ? -1 : static_cast<i32>(in[i]) + factor * across[x] + 1000;
             }));
}

TEST_CASE_TEMPLATE("an accumulator becomes the left operand of the next matmul", T, bf16, f32, f64,
                   i8, e4m3) {
  const auto a = numbers<f32>(std::size_t{rows} * 64);
  const auto b = numbers<T>(std::size_t{8} * 64, 2);
  const auto got = run<chained<T>, SumOf<T>>(one_plane(), std::size_t{rows} * 8, device().upload(a),
                                             device().upload(b));
  CHECK_SAME(got, tabulate<SumOf<T>>(got.size(), [&](std::size_t i) {
               f32 sum = 0;
               for (std::size_t k = 0; k < 64; ++k)
                 sum += 2 * a[i / 8 * 64 + k] * static_cast<f32>(b[i % 8 * 64 + k]);
               return sum;
             }));
}

TEST_CASE("a fragment at the edge of a tensor loads zeros and stores nothing beyond it") {
  const auto kernel = [](Slice<f32> out, Slice<const f32> in) {
    Matrix<f32> matrix(MatrixUse::sums, 16, 8);
    matrix.load(in, 3, {5, 3});
    elementwise(matrix, [](auto x) {
      return x + 100;
    }).store(out, 6, {6, 4}, MatrixOrder::column_major);
  };
  CHECK_SAME((run<kernel, f32>(one_plane(), 24, device().upload(iota<f32>(15, 1)))),
             tabulate<f32>(24, [](std::size_t i) {
               return i % 6 < 5 && i / 6 < 3 ? 101 + i % 6 * 3 + i / 6 : 100;
             }));
}

TEST_CASE("a fragment within its extent is moved whole from any address, with any stride") {
  const auto kernel = [](Slice<bf16> out, Slice<const bf16> in, Var<usize> first,
                         Var<usize> stride) {
    Matrix<bf16> left(MatrixUse::left, 16, 16);
    Matrix<bf16> right(MatrixUse::right, 16, 16);
    left.load(in.slice(first, in.len()), stride, {99, 16});
    right.load(in.slice(first, in.len()), stride, {16, 99}, MatrixOrder::column_major);
    Matrix<f32> sums(MatrixUse::sums, 16, 16);
    mma(left, right, sums);
    sums.store(out.slice(first, out.len()), stride, {16, 16});
  };
  const auto in = numbers<bf16>(400);
  for (const auto& [first, stride] :
       {std::pair<std::size_t, std::size_t>(0, 16), {2, 20}, {1, 20}, {2, 17}}) {
    std::vector<bf16> wanted(in.size());
    for (std::size_t i = 0; i < 256; ++i) {
      f32 sum = 0;
      for (std::size_t k = 0; k < 16; ++k)
        sum += static_cast<f32>(in[first + i / 16 * stride + k]) *
               static_cast<f32>(in[first + i % 16 * stride + k]);
      wanted[first + i / 16 * stride + i % 16] = static_cast<bf16>(sum);
    }
    CHECK_SAME((run<kernel, bf16>(one_plane(), in.size(), device().upload(in), first, stride)),
               wanted);
  }
}

TEST_CASE("fragments that do not go together are refused at the user's line") {
  const std::string message = refusal_in_plane([](Slice<f32>) {
    const Matrix<f32> sums(MatrixUse::sums, 16, 8);
    here(1);
    elementwise(sums, PerRow<f32>(32), std::plus());
  });
  CHECK_CONTAINS(message, "fragments.cpp:" + std::to_string(marked_line) +
                              "): elementwise cannot broadcast 16 x 8 to 32 x 8");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) {
                   elementwise(Matrix<f32>(MatrixUse::left, 16, 8), PerRow<f32>(16), std::plus());
                 }),
                 "only with an accumulator");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) {
                   elementwise(Matrix<f16>(MatrixUse::left, 16, 16),
                               [](auto x) { return cast<f32>(x); });
                 }),
                 "keep their size");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { row_sum(Matrix<f32>(MatrixUse::left, 16, 8)); }),
                 "takes an accumulator");
  CHECK_CONTAINS(
      refusal_in_plane([](Slice<f32>) { as_operand<f16>(Matrix<f32>(MatrixUse::sums, 16, 8)); }),
      "a multiple of 16 x 16");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { const PerRow<f32> line(8); }),
                 "rows are a multiple of 16");
}

TEST_CASE("a function that counts on the host is refused, and check finds a part of a plane") {
  const std::string message = refusal_in_plane([](Slice<f32> out) {
    int count_so_far = 0;
    const Matrix<f32> sums(MatrixUse::sums, 16, 32);
    here(1);
    elementwise(sums, [&](auto x) { return x + count_so_far++; }).store(out, 32);
  });
  CHECK_CONTAINS(message, "fragments.cpp:" + std::to_string(marked_line) +
                              "): this function changes a host variable");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) {
                   PerRow<f32> line(16);
                   line = row_sum(Matrix<f32>(MatrixUse::sums, 32, 8));
                 }),
                 "a PerRow of 16 is assigned one of 32");
  if (!on_check()) return;
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32> out) {
                   cube_if (unit_pos() == 0) PerRow<f32>(16).store(out);
                 }),
                 "only a part of the plane");
}
