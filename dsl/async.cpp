#include "dsl/operands.hpp"

#include <cube/dsl/async.hpp>
#include <cube/dsl/role.hpp>

#include <algorithm>

namespace cube {

using namespace detail;

namespace {

void require_copies(Where where) {
  if (features(where).async_copies) return;
  builder::refuse("this device lacks the feature async_copies; write another way under if "
                  "(!features().async_copies)",
                  where);
}

u32 pending_count(Count pending, Where where) {
  if (pending.value < 0 || pending.value > 7)
    builder::refuse("0 to 7 may stay pending, not " + std::to_string(pending.value), where);
  return static_cast<u32>(pending.value);
}

/// Checks a copy, and gives its corner's coordinates.
std::vector<Var<i32>> coordinates(const MapBytes& map, std::span<const Index> corner,
                                  const TileBytes& tile, DType type, Where where) {
  require_copies(where);
  if (corner.size() != map.rank) {
    builder::refuse((map.rank == 6 ? "an im2col map takes 6 coordinates"
                                   : "the tensor has " + std::to_string(map.rank) + " axes") +
                        ", and the corner " + std::to_string(corner.size()),
                    where);
  }
  if (tile.is_transposed || tile.rows != map.rows ||
      tile.row_bytes != map.columns * size_of(type) ||
      tile.panel_bytes != panel_bytes_for(tile.row_bytes)) {
    builder::refuse(
        "this map copies " + std::to_string(map.rows) + " x " + std::to_string(map.columns) +
            "; give it a tile that is stored so, or such a part of one in whole runs of 128 bytes",
        where);
  }
  std::vector<Var<i32>> all;
  all.reserve(corner.size());
  for (const Index& axis : corner) all.emplace_back(builder::cast(DType::i32, axis.value, where));
  return all;
}

/// `is_across_k` if each stored row is one position of K.
void check_operand(const TileBytes& tile, bool is_across_k, DType type, Where where) {
  if (tile.panel_bytes < 32 || (is_across_k && tile.row_bytes % tile.panel_bytes != 0)) {
    builder::refuse(
        "mma_async takes tiles whose stored rows are multiples of 32 bytes, and parts that cut "
        "only K finer than 128 bytes",
        where);
  }
  if (is_across_k && size_of(type) != 2)
    builder::refuse("f32 and 8-bit operands are stored along K; store the right one as N x K and "
                    "pass its transposed()",
                    where);
}

std::pair<u32, u32> extents_of(const TileBytes& tile, DType type) {
  const u32 columns = tile.row_bytes / static_cast<u32>(size_of(type));
  return tile.is_transposed ? std::pair(columns, tile.rows) : std::pair(tile.rows, columns);
}

void check_matmul(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                  const TileBytes& right, const Fragment& sums, Where where) {
  if (!(size_of(type) == 2 || size_of(type) == 4
            ? is_real(type)
            : type == DType::i8 || type == DType::e4m3 || type == DType::e5m2))
    builder::refuse("mma_async takes f16, bf16, f32, e4m3, e5m2 or i8", where);
  const auto [k, columns] = extents_of(right, type);
  const bool left_fits = in_tile != nullptr
                             ? extents_of(*in_tile, type) == std::pair(64U, k)
                             : in_registers->use == MatrixUse::left && in_registers->rows == 16 &&
                                   in_registers->columns == k;
  if (!left_fits || sums.use != MatrixUse::sums || sums.rows != 16 || sums.columns != columns ||
      k * size_of(type) % 32 != 0 || (type == DType::i8 && columns > 32 && columns % 16 != 0)) {
    builder::refuse(
        "with a right operand of K x N = " + std::to_string(k) + " x " + std::to_string(columns) +
            ", mma_async takes a Tile of 64 x K or a left Matrix of 16 x K, and an accumulator "
            "of 16 x N; K is a "
            "multiple of 32 bytes, and for i8 an N over 32 is a multiple of 16",
        where);
  }
  if (cube_dim(where) < 4 * plane_dim(where)) builder::refuse("mma_async needs four planes", where);
  check_operand(right, !right.is_transposed, type, where);
  if (in_tile != nullptr) check_operand(*in_tile, in_tile->is_transposed, type, where);
}

/// wgmma ignores the last 13 bits of an `f32`, which `mma` would round.
void multiply_truncated(const Fragment& left, const Fragment& right, Fragment& sums, Where where) {
  if (left.type != DType::f32) return mma(left, right, sums, where);
  const auto truncated = [&](Fragment operand) {
    operand.each([&](Cursor at) { *operand.bits(at).low &= 0xFFFFE000; }, where);
    return operand;
  };
  mma(truncated(left), truncated(right), sums, where);
}

template <class T>
Matrix<T> loaded(MatrixUse use, const Tile<T>& tile, Where where) {
  Matrix<T> matrix(use, tile.rows(), tile.columns(), where);
  matrix.load(tile, where);
  return matrix;
}

/// Where fragments are in registers, it holds only a little of `right` at a time.
template <class T>
void add_product(const Fragment& left, const Tile<T>& right, Fragment& sums, Where where) {
  if (!sums.is_unrolled())
    return multiply_truncated(left, fragment_of(loaded(MatrixUse::right, right, where)), sums,
                              where);
  const u32 columns = std::gcd(sums.columns, 16U);
  for (u32 x = 0; x < sums.columns / columns; ++x) {
    Fragment part(sums.type, MatrixUse::sums, sums.rows, columns, where);
    const auto first = sums.words.begin() + std::ptrdiff_t{x} * part.size;
    std::copy_n(first, part.size, part.words.begin());
    multiply_truncated(
        left, fragment_of(loaded(MatrixUse::right, right.part(right.rows(), columns, 0, x), where)),
        part, where);
    std::ranges::copy(part.words, first);
  }
}

void emulate_mma_async(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                       const TileBytes& right_bytes, Fragment& sums, const Var<bool>& adds,
                       Where where) {
  sums.each([&](Cursor at) { sums.bits(at).set(Var<u32>(select(adds, *sums.bits(at).low, 0))); },
            where);
  dispatch<f16, bf16, f32, i8, e4m3, e5m2>(type, [&]<class T>(T /*zero*/) {
    const Tile<T> right(right_bytes);
    const u32 k = sums.is_unrolled()        ? u32{32 / sizeof(T)}
                  : in_registers != nullptr ? right.rows()
                                            : std::gcd(right.rows(), 64U);
    for (u32 step = 0; step < right.rows() / k; ++step) {
      const Tile<T> part = right.part(k, right.columns(), step);
      if (in_tile != nullptr) {
        const Tile<T> own = Tile<T>(*in_tile).part(16, k, plane_pos(where) % 4, step);
        add_product(fragment_of(loaded(MatrixUse::left, own, where)), part, sums, where);
      } else if (sums.is_unrolled()) {
        Fragment atom(type, MatrixUse::left, 16, k, where);
        std::copy_n(in_registers->words.begin() + std::ptrdiff_t{4} * step, 4, atom.words.begin());
        add_product(atom, part, sums, where);
      } else {
        add_product(*in_registers, part, sums, where);
      }
    }
  });
}

} // namespace

Barriers::Barriers(Count count, Count arrivals, Where where)
    : first_(where), count_(static_cast<u32>(count.value)) {
  require_copies(where);
  if (count.value < 1 || count.value > 1024 || arrivals.value < 1 || arrivals.value >= 1 << 20)
    builder::refuse("there are 1 to 1024 Barriers, each for 1 to 2^20 - 1 arrivals", where);
  const Shared<u64> memory(count, where);
  first_ = cast<u32>(Var<u64>(builder::address(slot_of(memory[0]), where)));
  cube_if (unit_pos() == 0)
    builder::mbarrier_init(slot_of(first_), count_, static_cast<u32>(arrivals.value), where);
  cluster_dim() > 1 ? sync_cluster(where) : sync_cube(where);
}

Barrier Barriers::operator[](Index number) const {
  return {first_, Var<u32>(builder::bounded(number.value, count_, number.where))};
}

Barrier::Barrier(Count arrivals, Where where) : Barrier(Barriers(1, arrivals, where)[0]) {}

void Barrier::arrive(Where where) const {
  builder::mbarrier_arrive(slot_of(address_), std::nullopt, where);
}

void Barrier::arrive_at(const Var<u32>& cube, Where where) const {
  if (cluster_dim(where) == 1) return arrive(where);
  const Var<u32> inside(builder::bounded(operand(cube), cluster_dim(), where));
  builder::mbarrier_arrive(slot_of(address_), slot_of(inside), where);
}

void Barrier::expect_bytes(const Var<u32>& bytes, Where where) const {
  builder::mbarrier_expect(slot_of(address_), slot_of(bytes), where);
}

void Barrier::wait(const Var<u32>& phase, Where where) const {
  builder::mbarrier_wait(slot_of(address_), slot_of(phase), where);
}

void detail::copy_in(const MapBytes& map, std::span<const Index> corner, const TileBytes& tile,
                     DType type, const Barrier& barrier, const Var<u32>* cubes, Where where) {
  const std::vector<Var<i32>> first = coordinates(map, corner, tile, type, where);
  const bool multicasts = cubes != nullptr && cluster_dim(where) > 1;
  builder::tensor_load(slot_of(map.address), slots_of_all(first), tile_operand(tile, type),
                       slot_of(address_of(barrier)),
                       multicasts ? std::optional(slot_of(*cubes)) : std::nullopt, where);
}

void detail::copy_out(const TileBytes& tile, DType type, const MapBytes& map, Corner corner,
                      Where where) {
  if (map.rank == 6) builder::refuse("an im2col map is only copied from", where);
  const std::vector<Var<i32>> first = coordinates(map, corner, tile, type, where);
  builder::tensor_store(tile_operand(tile, type), slot_of(map.address), slots_of_all(first), where);
}

void detail::copy_slice(const SliceSlots& from, const SliceSlots& to, const Barrier* barrier,
                        Where where) {
  constexpr u32 run = 16;
  require_copies(where);
  const Slice<u8> source(
      builder::reinterpret(builder::unchecked(from, where), DType::u8, 1, where));
  const Slice<u8> target(builder::reinterpret(builder::unchecked(to, where), DType::u8, 1, where));
  const Slot first = slot_of(source[{0, where}]);
  const Slot place = slot_of(target[{0, where}]);
  const Var<u64> addresses =
      Var<u64>(builder::address(first, where)) | Var<u64>(builder::address(place, where));
  const Var<u32> common = cast<u32>(min(source.len(), target.len()));
  const Var<u32> bulk = select(addresses % run == 0, common / run * run, 0);
  const auto signal =
      barrier != nullptr ? std::optional(slot_of(address_of(*barrier))) : std::nullopt;
  builder::bulk_copy(first, place, slot_of(bulk), signal, where);
  cube_for (i, range(bulk, common)) target[{i, where}] = source[{i, where}];
  if (!signal) return;
  const Var<u32> all = cast<u32>(target.len());
  cube_if (bulk != all) {
    cube_for (i, range(common, all)) target[{i, where}] = 0;
    publish_tiles(where);
    const Var<u32> rest = all - bulk;
    builder::mbarrier_complete(*signal, slot_of(rest), where);
  }
}

void detail::prefetch(const SliceSlots& slice, Where where) {
  if (!features(where).async_copies) return;
  const Slice<u8> all(builder::reinterpret(builder::unchecked(slice, where), DType::u8, 1, where));
  const Var<u32> bytes = cast<u32>(min(all.len(), 1U << 30U));
  builder::prefetch(slot_of(all[{0, where}]), slot_of(bytes), where);
}

void copy_wait(Count pending, Where where) {
  require_copies(where);
  builder::copy_wait(pending_count(pending, where), where);
}

void publish_tiles(Where where) {
  if (features(where).async_copies) builder::proxy_fence({}, where);
}

void detail::load_async(Slot to, Slot from, Where where) { builder::load_async(to, from, where); }

void load_commit(Where where) {
  if (features(where).async_loads) builder::load_commit(where);
}

void load_wait(Count pending, Where where) {
  const u32 groups = pending_count(pending, where);
  if (features(where).async_loads) builder::load_wait(groups, where);
}

void detail::mma_async(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                       const TileBytes& right, Fragment& sums, const Var<bool>& adds, Where where) {
  check_matmul(type, in_tile, in_registers, right, sums, where);
  if (!features(where).async_mma)
    return emulate_mma_async(type, in_tile, in_registers, right, sums, adds, where);
  builder::mma_async(in_tile != nullptr ? std::optional(tile_operand(*in_tile, type))
                                        : std::nullopt,
                     in_tile != nullptr ? std::vector<Slot>() : slots_of_all(in_registers->words),
                     tile_operand(right, type), fragment_operand(sums), slot_of(adds), where);
}

void detail::mma_wait(Fragment& sums, Count pending, Where where) {
  if (sums.use != MatrixUse::sums)
    builder::refuse("mma_wait takes the accumulator, which has MatrixUse::sums", where);
  const u32 matmuls = pending_count(pending, where);
  if (features(where).async_mma) builder::mma_wait(fragment_operand(sums), matmuls, where);
}

} // namespace cube
