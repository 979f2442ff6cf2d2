#pragma once

// Work that goes on while a unit does something else: cp.async, and Hopper's TMA, mbarriers and
// wgmma.

#include <cube/dsl/matrix.hpp>

namespace cube {

class Barrier;

namespace detail {

struct MapBytes {
  Var<u64> address;
  u32 rank;
  u32 rows;
  u32 columns;
};

using Corner = std::initializer_list<Index>;

CUBE_API void copy_in(const MapBytes& map, std::span<const Index> corner, const TileBytes& tile,
                      DType type, const Barrier& barrier, const Var<u32>* cubes, Where where);
CUBE_API void copy_out(const TileBytes& tile, DType type, const MapBytes& map, Corner corner,
                       Where where);

CUBE_API void prefetch(const SliceSlots& slice, Where where);
/// To shared memory if there is a `barrier`.
CUBE_API void copy_slice(const SliceSlots& from, const SliceSlots& to, const Barrier* barrier,
                         Where where);

/// One of `in_tile` and `in_registers` is the left operand.
CUBE_API void mma_async(DType type, const TileBytes* in_tile, const Fragment* in_registers,
                        const TileBytes& right, Fragment& sums, const Var<bool>& adds, Where where);
CUBE_API void load_async(Slot to, Slot from, Where where);
CUBE_API void mma_wait(Fragment& sums, Count pending, Where where);

} // namespace detail

/// Starts `to = from`, for an element of shared memory. It is there once the unit has called
/// `load_commit` and `load_wait`; other units then need a barrier too. It is cp.async for aligned
/// elements of 4, 8 or 16 bytes in a buffer that the kernel does not write.
template <class T>
void load_async(Var<T>& to, const Var<T>& from, detail::Where where = detail::Where::current()) {
  detail::load_async(slot_of(to), slot_of(from), where);
}

/// Makes a group of the unit's `load_async`s since the last call. It may be empty.
CUBE_API void load_commit(detail::Where where = detail::Where::current());
/// Waits until all but the unit's last `pending` groups have landed.
CUBE_API void load_wait(detail::Count pending = 0, detail::Where where = detail::Where::current());

/// An mbarrier: it counts arrivals and bytes. A phase ends once all its arrivals have come and
/// all bytes that it expects have been copied; the next begins at once.
class CUBE_API Barrier {
  using Where = detail::Where;

public:
  /// Each phase takes so many `arrivals`. All units of the cluster must come to this line.
  explicit Barrier(detail::Count arrivals, Where where = Where::current());

  /// Orders this unit's earlier accesses before what follows the phase.
  void arrive(Where where = Where::current()) const;
  /// Arrives at the same barrier of cube `cube` of the cluster, which must not have ended.
  void arrive_at(const Var<u32>& cube, Where where = Where::current()) const;
  /// Makes this phase wait for so many more bytes. A unit does so before it arrives.
  void expect_bytes(const Var<u32>& bytes, Where where = Where::current()) const;
  /// Waits until the phase with this number, from 0, has ended. Only its lowest bit counts, so it
  /// must be the current phase or the one before; phase -1 has ended at the start.
  void wait(const Var<u32>& phase, Where where = Where::current()) const;

private:
  friend class Barriers;
  friend const Var<u32>& address_of(const Barrier& barrier) { return barrier.address_; }

  Barrier(const Var<u32>& first, const Var<u32>& number) : address_(first + number * 8) {}

  Var<u32> address_;
};

/// Several barriers, such as one for each stage of a pipeline.
class CUBE_API Barriers {
public:
  /// All units of the cluster must come to this line.
  Barriers(detail::Count count, detail::Count arrivals,
           detail::Where where = detail::Where::current());

  /// Out of bounds, the first.
  Barrier operator[](detail::Index number) const;

private:
  Var<u32> first_;
  u32 count_;
};

/// A tensor in a buffer that TMA cuts tiles from. Its argument is a `tensor_map`.
template <class T>
class TensorMap {
public:
  explicit TensorMap(const detail::MapBytes& bytes) : bytes_(bytes) {}

  /// The number of axes, or 6 for an `im2col_map`.
  [[nodiscard]] u32 rank() const { return bytes_.rank; }
  /// The shape of one copy.
  [[nodiscard]] u32 rows() const { return bytes_.rows; }
  /// The columns of a tile.
  [[nodiscard]] u32 columns() const { return bytes_.columns; }

private:
  friend const detail::MapBytes& bytes_of(const TensorMap& map) { return map.bytes_; }

  detail::MapBytes bytes_;
};

/// Starts to copy into a tile from `corner`, which has a coordinate for each axis; the last is a
/// multiple of 16 bytes. What lies outside the tensor is read as zero. `barrier` counts all of the
/// tile's bytes. One unit calls this.
template <class T>
void copy_async(const TensorMap<T>& from, detail::Corner corner,
                const Tile<std::remove_const_t<T>>& to, const Barrier& barrier,
                detail::Where where = detail::Where::current()) {
  detail::copy_in(bytes_of(from), corner, bytes_of(to), dtype_of<T>, barrier, nullptr, where);
}

/// The same to the tile and the barrier of each cube of the cluster that has a bit in `cubes`.
template <class T>
void copy_async(const TensorMap<T>& from, detail::Corner corner,
                const Tile<std::remove_const_t<T>>& to, const Barrier& barrier,
                const Var<u32>& cubes, detail::Where where = detail::Where::current()) {
  detail::copy_in(bytes_of(from), corner, bytes_of(to), dtype_of<T>, barrier, &cubes, where);
}

/// Starts to copy a tile to `corner`, which is not negative. What lies outside the tensor is left
/// out.
template <class T>
void copy_async(const Tile<T>& from, const TensorMap<T>& to, detail::Corner corner,
                detail::Where where = detail::Where::current()) {
  detail::copy_out(bytes_of(from), dtype_of<T>, bytes_of(to), corner, where);
}

/// Starts to fill a slice of a `Shared` from one of a buffer, with zeros past that one's end.
/// `barrier` counts all bytes of `to`. One unit calls this. TMA moves whole runs of 16 bytes, if
/// both slices start at such a multiple; the unit copies the rest at once.
template <class T>
void copy_async(const std::type_identity_t<Slice<const T>>& from, const Slice<T>& to,
                const Barrier& barrier, detail::Where where = detail::Where::current()) {
  static_assert(!std::is_const_v<T>, "copy_async writes its second slice, which cannot be const");
  detail::copy_slice(slots_of(from), slots_of(to), &barrier, where);
}

/// Starts the reverse, as far as both slices reach.
template <class T>
void copy_async(const std::type_identity_t<Slice<const T>>& from, const Slice<T>& to,
                detail::Where where = detail::Where::current()) {
  static_assert(!std::is_const_v<T>, "copy_async writes its second slice, which cannot be const");
  detail::copy_slice(slots_of(from), slots_of(to), nullptr, where);
}

/// Starts to bring a slice of a buffer to the L2 cache. Each unit that calls it does so. It reads
/// nothing, and without the feature `async_copies` it does nothing.
template <class T>
void prefetch(const Slice<T>& slice, detail::Where where = detail::Where::current()) {
  detail::prefetch(slots_of(slice), where);
}

/// Waits until all but the last `pending` of this unit's copies from shared memory have read it.
/// The kernel must not end before.
CUBE_API void copy_wait(detail::Count pending = 0, detail::Where where = detail::Where::current());

/// The proxy fence. It shows what this unit has written to tiles to `copy_async` and `mma_async`,
/// and ends its reads before a `copy_async` overwrites them. It goes before the barrier that
/// precedes those calls. A device without them needs none, and it does nothing there.
CUBE_API void publish_tiles(detail::Where where = detail::Where::current());

/// Starts `sums += left * right`, or `sums = left * right` unless it `adds`. A warpgroup, which is
/// four planes from a multiple of 4 on, does this together: `left` has 64 rows, and each plane's
/// `sums` are 16 of them. `f32` and 8-bit operands are stored along K, so `right` is then a
/// transposed tile. The last 13 bits of an `f32` are ignored. Without the feature `async_mma` it is
/// an `mma`, which ends at once.
template <class T>
void mma_async(const Tile<T>& left, const Tile<T>& right, Matrix<SumOf<T>>& sums,
               const Var<bool>& adds = true, detail::Where where = detail::Where::current()) {
  detail::mma_async(dtype_of<T>, &bytes_of(left), nullptr, bytes_of(right), fragment_of(sums), adds,
                    where);
}

/// The same with each plane's 16 rows of `left` in its registers.
template <class T>
void mma_async(const Matrix<T>& left, const Tile<T>& right, Matrix<SumOf<T>>& sums,
               const Var<bool>& adds = true, detail::Where where = detail::Where::current()) {
  detail::mma_async(dtype_of<T>, nullptr, &fragment_of(left), bytes_of(right), fragment_of(sums),
                    adds, where);
}

/// Waits until all but the last `pending` of the plane's `mma_async`s have finished. Until its own
/// has, only another `mma_async` may use `sums`, and its tiles must not change.
template <class T>
void mma_wait(Matrix<T>& sums, detail::Count pending = 0,
              detail::Where where = detail::Where::current()) {
  detail::mma_wait(fragment_of(sums), pending, where);
}

} // namespace cube
