#include "dsl/matrix_layout.hpp"

#include <cube/dsl/async.hpp>
#include <cube/dsl/role.hpp>

#include <ranges>

namespace cube {

using namespace detail;

namespace {

void require(bool Features::* feature, const std::string& name, Where where) {
  if (features(where).*feature) return;
  builder::refuse("this device lacks the feature " + name +
                      "; write another way under if (!features()." + name + ')',
                  where);
}

void require_copies(Where where) { require(&Features::async_copies, "async_copies", where); }

/// Inline PTX that is built up piece by piece. `updated` are its first operands.
class Assembly {
public:
  explicit Assembly(std::span<const Var<u32>> updated = {}) {
    for (const Var<u32>& word : updated) updated_.push_back(slot_of(word));
  }

  /// The name of a new operand.
  template <class T>
  std::string name(const Var<T>& value) {
    values_.push_back(operand(Var<T>(value)));
    return '%' + std::to_string(updated_.size() + values_.size() - 1);
  }
  /// `{%4, %5}`.
  template <class T>
  std::string list(std::span<const Var<T>> values) {
    return listed(values.size(), [&](std::size_t i) { return name(values[i]); });
  }
  [[nodiscard]] std::string updated() const {
    return listed(updated_.size(), [](std::size_t i) { return '%' + std::to_string(i); });
  }

  void emit(const std::string& text, Where where) const {
    builder::inline_ptx(text, updated_, true, values_, where);
  }

private:
  template <class Name>
  static std::string listed(std::size_t count, Name name_of) {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) text += (i == 0 ? "{" : ", ") + name_of(i);
    return text + '}';
  }

  std::vector<Slot> updated_;
  std::vector<Operand> values_;
};

std::string pending_count(Count pending, Where where) {
  if (pending.value < 0 || pending.value > 7)
    builder::refuse("0 to 7 may stay pending, not " + std::to_string(pending.value), where);
  return std::to_string(pending.value);
}

/// TMA moves one panel at a time. `instruction` is given the panel's address and its
/// place in the tensor.
template <class Instruction>
void copy_panels(const MapBytes& map, Corner corner, const TileBytes& tile, u32 element_bytes,
                 Where where, Instruction instruction) {
  require_copies(where);
  if (corner.size() != map.rank) {
    builder::refuse("the tensor has " + std::to_string(map.rank) + " axes, and the corner " +
                        std::to_string(corner.size()),
                    where);
  }
  if (tile.is_transposed || tile.rows != map.rows ||
      tile.row_bytes != map.columns * element_bytes ||
      tile.panel_bytes != panel_bytes_for(tile.row_bytes)) {
    builder::refuse(
        "this map copies " + std::to_string(map.rows) + " x " + std::to_string(map.columns) +
            "; give it a tile that is stored so, or such a part of one in whole runs of 128 bytes",
        where);
  }
  std::vector<Var<i32>> inner_first;
  for (const Index& axis : std::views::reverse(corner))
    inner_first.emplace_back(builder::cast(DType::i32, axis.value, where));
  for (u32 byte = 0; byte < tile.row_bytes; byte += tile.panel_bytes) {
    Assembly ptx;
    const std::string panel = '[' + ptx.name(tile.address(tile.offset(byte))) + ']';
    std::string place = '[' + ptx.name(map.address) + ", ";
    place += ptx.list<i32>(inner_first) + ']';
    ptx.emit("cp.async.bulk.tensor." + std::to_string(map.rank) + "d." +
                 instruction(ptx, panel, place) + ';',
             where);
    inner_first[0] += tile.panel_bytes / element_bytes;
  }
}

/// How the tensor cores find a tile's step of depth. `runs_across` is for a tile whose stored rows
/// are each one position of the depth.
Var<u64> descriptor(const TileBytes& tile, bool runs_across, u32 step) {
  const u32 swizzle = tile.panel_bytes == 128 ? 1 : tile.panel_bytes == 64 ? 2 : 3;
  const u64 fixed = u64{swizzle} << 62U | u64{8 * tile.panel_bytes / 16} << 32U;
  const auto field = [&](const Var<u32>& offset) { return tile.address(offset) >> 4 & 0x3FFF; };
  const Var<u32> start = runs_across
                             ? field(tile.offset(0)) + step * tile.panel_bytes
                             : field(tile.start) + ((tile.offset(32 * step) - tile.start) >> 4);
  return cast<u64>(start + ((runs_across ? tile.panel_stride / 16 : 1) << 16U)) | fixed;
}

void check_factor(const TileBytes& tile, bool runs_across, DType type, Where where) {
  if (tile.panel_bytes < 32 || (runs_across && tile.row_bytes % tile.panel_bytes != 0)) {
    builder::refuse(
        "mma_async takes tiles whose stored rows are multiples of 32 bytes, and parts that cut "
        "only the depth finer than 128 bytes",
        where);
  }
  if (runs_across && size_of(type) != 2)
    builder::refuse("8-bit factors are stored along their depth; store the right one as N x K and "
                    "pass its transposed()",
                    where);
}

std::pair<u32, u32> extents_of(const TileBytes& tile, DType type) {
  const u32 columns = tile.row_bytes / static_cast<u32>(size_of(type));
  return tile.is_transposed ? std::pair(columns, tile.rows) : std::pair(tile.rows, columns);
}

void check_product(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                   const TileBytes& right, const Fragment& sums, Where where) {
  require(&Features::async_mma, "async_mma", where);
  if (!(size_of(type) == 2 ? is_real(type)
                           : type == DType::i8 || type == DType::e4m3 || type == DType::e5m2))
    builder::refuse("mma_async takes f16, bf16, e4m3, e5m2 or i8", where);
  const auto [depth, columns] = extents_of(right, type);
  const bool left_fits =
      in_tile != nullptr ? extents_of(*in_tile, type) == std::pair(4 * atom_rows, depth)
                         : in_registers->use == MatrixUse::left &&
                               in_registers->rows == atom_rows && in_registers->columns == depth;
  if (!left_fits || sums.use != MatrixUse::sums || sums.rows != atom_rows ||
      sums.columns != columns || depth * size_of(type) % 32 != 0 ||
      (type == DType::i8 && columns > 32 && columns % 16 != 0)) {
    builder::refuse("with a right factor of K x N = " + std::to_string(depth) + " x " +
                        std::to_string(columns) +
                        ", mma_async takes a Tile of 64 x K or a left Matrix of 16 x K, and sums "
                        "of 16 x N; K is a "
                        "multiple of 32 bytes, and for i8 an N over 32 is a multiple of 16",
                    where);
  }
  if (cube_dim(where) < 128) builder::refuse("mma_async needs four planes", where);
  check_factor(right, !right.is_transposed, type, where);
  if (in_tile != nullptr) check_factor(*in_tile, in_tile->is_transposed, type, where);
}

} // namespace

Barriers::Barriers(Count count, Count arrivals, Where where)
    : first_(where), count_(static_cast<u32>(count.value)) {
  require_copies(where);
  if (count.value < 1 || count.value > 1024 || arrivals.value < 1 || arrivals.value >= 1 << 20)
    builder::refuse("there are 1 to 1024 Barriers, each for 1 to 2^20 - 1 arrivals", where);
  const Shared<u64> memory(count, where);
  first_ = cast<u32>(Var<u64>(builder::address(slot_of(memory[0]), where)));
  cube_if (unit_pos() == 0) {
    for (u32 i = 0; i < count_; ++i)
      inline_ptx("mbarrier.init.shared::cta.b64 [%0], " + std::to_string(arrivals.value) + ';',
                 first_ + 8 * i);
    inline_ptx("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;");
  }
  cluster_dim() > 1 ? sync_cluster(where) : sync_cube(where);
}

Barrier Barriers::operator[](Index number) const {
  return {first_, Var<u32>(builder::bounded(number.value, count_, number.where))};
}

Barrier::Barrier(Count arrivals, Where where) : Barrier(Barriers(1, arrivals, where)[0]) {}

void Barrier::arrive(Where where) const {
  inline_ptx({"mbarrier.arrive.shared::cta.b64 _, [%0];", where}, address_);
}

void Barrier::arrive_at(const Var<u32>& cube, Where where) const {
  if (cluster_dim(where) == 1) return arrive(where);
  inline_ptx("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; "
             "mbarrier.arrive.shared::cluster.b64 _, [there]; }",
             address_, Var<u32>(builder::bounded(operand(cube), cluster_dim(), where)));
}

void Barrier::expect_bytes(const Var<u32>& bytes, Where where) const {
  inline_ptx({"mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;", where}, address_, bytes);
}

void Barrier::wait(const Var<u32>& phase, Where where) const {
  inline_ptx({"{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], "
              "%1; @!ended bra again; }",
              where},
             address_, phase & 1);
}

void detail::copy_in(const MapBytes& map, Corner corner, const TileBytes& tile, u32 element_bytes,
                     const Barrier& barrier, const Var<u32>* cubes, Where where) {
  const bool spreads = cubes != nullptr && cluster_dim(where) > 1;
  copy_panels(map, corner, tile, element_bytes, where,
              [&](Assembly& ptx, const std::string& panel, const std::string& place) {
                const std::string text =
                    std::string("shared::cluster.global.mbarrier::complete_tx::bytes") +
                    (spreads ? ".multicast::cluster " : " ") + panel + ", " + place + ", [" +
                    ptx.name(address_of(barrier)) + ']';
                return spreads
                           ? text + ", " + ptx.name(cast<u16>(*cubes & ((1U << cluster_dim()) - 1)))
                           : text;
              });
}

void detail::copy_out(const TileBytes& tile, u32 element_bytes, const MapBytes& map, Corner corner,
                      Where where) {
  copy_panels(map, corner, tile, element_bytes, where,
              [](Assembly& /*ptx*/, const std::string& panel, const std::string& place) {
                return "global.shared::cta.bulk_group " + place + ", " + panel;
              });
  inline_ptx("cp.async.bulk.commit_group;");
}

void copy_wait(Count pending, Where where) {
  require_copies(where);
  inline_ptx("cp.async.bulk.wait_group.read " + pending_count(pending, where) + ';');
}

void publish_tiles(Where where) {
  require_copies(where);
  inline_ptx("fence.proxy.async.shared::cta;");
}

// It is one piece of PTX, so that nothing comes between the fence and the products.
void detail::mma_async(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                       const TileBytes& right, Fragment& sums, const Var<bool>& adds, Where where) {
  check_product(type, in_tile, in_registers, right, sums, where);
  const auto step_depth = static_cast<u32>(32 / size_of(type));
  const std::string factor = type == DType::i8 ? ".s8" : '.' + std::string(name_of(type));
  const std::string instruction = "wgmma.mma_async.sync.aligned.m64n" +
                                  std::to_string(sums.columns) + 'k' + std::to_string(step_depth) +
                                  (type == DType::i8 ? ".s32" : ".f32") + factor + factor + ' ';
  // The signs of the factors, and which of them are turned.
  std::string options = type == DType::i8 ? "" : ", 1, 1";
  if (size_of(type) == 2 && in_tile != nullptr) options += in_tile->is_transposed ? ", 1" : ", 0";
  if (size_of(type) == 2) options += right.is_transposed ? ", 0" : ", 1";

  Assembly ptx(sums.words);
  std::string text = "wgmma.fence.sync.aligned;";
  for (u32 step = 0; step < extents_of(right, type).first / step_depth; ++step) {
    text += "\n\t" + instruction + ptx.updated() + ", ";
    text += in_tile != nullptr
                ? ptx.name(descriptor(*in_tile, in_tile->is_transposed, step))
                : ptx.list(std::span(in_registers->words).subspan(std::size_t{4} * step, 4));
    text += ", " + ptx.name(descriptor(right, !right.is_transposed, step));
    text += ", " + (step == 0 ? ptx.name(adds) : "1") + options + ';';
  }
  ptx.emit(text + "\n\twgmma.commit_group.sync.aligned;", where);
}

// The sums pass through the wait, so that no use of them moves before it.
void detail::mma_wait(Fragment& sums, Count pending, Where where) {
  require(&Features::async_mma, "async_mma", where);
  Assembly(sums.words)
      .emit("wgmma.wait_group.sync.aligned " + pending_count(pending, where) + ';', where);
}

} // namespace cube
