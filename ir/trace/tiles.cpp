#include "ir/trace/tiles.hpp"
#include "ir/trace/record.hpp"

namespace cube::detail::builder {

using namespace ir;

namespace {

Signature with(Signature call, const TileOperand& tile) {
  call.add(std::array{tile.memory, tile.start, tile.skipped_bytes});
  call.add(std::array{tile.rows, tile.row_bytes, tile.panel_bytes, tile.panel_stride});
  call.add(tile.type);
  call.add(tile.is_transposed);
  return call;
}

Value read(Tracer& tracer, Slot slot) { return tracer.read(tracer.cell(slot)); }
Value read(Tracer& tracer, std::optional<Slot> slot) {
  return slot ? read(tracer, *slot) : Value();
}

Values read(Tracer& tracer, std::span<const Slot> slots) {
  Values values;
  for (const Slot slot : slots) values.push_back(read(tracer, slot));
  return values;
}

void write(Tracer& tracer, std::span<const Slot> slots, ValueRange values) {
  for (auto [slot, value] : llvm::zip_equal(slots, values)) tracer.write(tracer.cell(slot), value);
}

/// Other values hold an 8-bit float as an `i8`, but the tensor cores must know.
Type element_type(Tracer& tracer, DType type) {
  if (type == DType::e4m3) return tracer.ops.getType<mlir::Float8E4M3FNType>();
  if (type == DType::e5m2) return tracer.ops.getType<mlir::Float8E5M2Type>();
  if (is_real(type)) return tracer.type_of(type);
  return tracer.ops.getIntegerType(8 * static_cast<unsigned>(size_of(type)));
}

Value make_tile(Tracer& tracer, const TileOperand& tile) {
  const u32 columns = tile.row_bytes / static_cast<u32>(size_of(tile.type));
  const Type type =
      TileType::get(tracer.ops.getContext(), tile.is_transposed ? columns : tile.rows,
                    tile.is_transposed ? tile.rows : columns, element_type(tracer, tile.type),
                    tile.is_transposed ? Order::column_major : Order::row_major, tile.panel_bytes,
                    tile.panel_stride);
  const Value start = read(tracer, tile.start);
  return tracer.ops.make<TileOp>(type, tracer.cell(tile.memory).value, start,
                                 read(tracer, tile.skipped_bytes));
}

mlir::TypeAttr type_of(Tracer& tracer, const FragmentOperand& fragment) {
  return mlir::TypeAttr::get(
      FragmentType::get(tracer.ops.getContext(), static_cast<FragmentUse>(fragment.use),
                        fragment.rows, fragment.columns, element_type(tracer, fragment.type)));
}

MmaType mma_type(DType left, DType right) {
  switch (left) {
  case DType::f16: return MmaType::f16;
  case DType::bf16: return MmaType::bf16;
  case DType::f32: return MmaType::tf32;
  case DType::f64: return MmaType::f64;
  case DType::i8: return right == DType::i8 ? MmaType::s8 : MmaType::s8_u8;
  default: return right == DType::i8 ? MmaType::u8_s8 : MmaType::u8;
  }
}

} // namespace

bool has_load_matrix(Where where) { return specialization_at(where).loads_matrices; }

void load_matrix(const TileOperand& from, const FragmentOperand& to, Where where) {
  record(with({where, to.use, to.words}, from), [&](Tracer& tracer) {
    const Value tile = make_tile(tracer, from);
    write(tracer, to.words, tracer.ops.make<LoadMatrixOp>(tile, type_of(tracer, to)).getWords());
  });
}

void store_matrix(const FragmentOperand& from, const TileOperand& to, Where where) {
  record(with({where, from.words}, to), [&](Tracer& tracer) {
    const Value tile = make_tile(tracer, to);
    tracer.ops.make<StoreMatrixOp>(tile, read(tracer, from.words), type_of(tracer, from));
  });
}

void mma(DType left_type, DType right_type, std::span<const Slot> left, std::span<const Slot> right,
         std::span<const Slot> accumulator, Where where) {
  record({where, left_type, right_type, left, right, accumulator}, [&](Tracer& tracer) {
    const MmaType known = mma_type(left_type, right_type);
    Values words = read(tracer, left);
    words.append(read(tracer, right));
    words.append(read(tracer, accumulator));
    write(tracer, accumulator,
          tracer.ops
              .make<MmaOp>(ValueRange(words).take_back(accumulator.size()).getTypes(), known, words)
              .getResults());
  });
}

const CooperativeMma* cooperative_mma_for(DType operand, Where where) {
  return find_mma(specialization_at(where).cooperative_mmas, operand);
}

void cooperative_mma(DType operand, std::span<const Slot> left, std::span<const Slot> right,
                     std::span<const Slot> accumulator, Where where) {
  record({where, operand, left, right, accumulator}, [&](Tracer& tracer) {
    const Values a = read(tracer, left);
    const Values b = read(tracer, right);
    const Values before = read(tracer, accumulator);
    auto op = tracer.ops.make<CooperativeMmaOp>(ValueRange(before).getTypes(),
                                                mma_type(operand, operand), a, b, before);
    write(tracer, accumulator, op.getResults());
  });
}

bool has_array_mma(Where where) { return specialization_at(where).has_array_mma; }

void array_mma(DType left_type, DType right_type, const std::array<Slot, 3>& arrays, u32 rows,
               u32 columns, u32 depth, Where where) {
  record({where, left_type, right_type, arrays, rows, columns, depth}, [&](Tracer& tracer) {
    const auto memory = [&](size_t i) { return tracer.cell(arrays.at(i)).value; };
    tracer.ops.make<ArrayMmaOp>(mma_type(left_type, right_type), memory(0), memory(1), memory(2),
                                rows, columns, depth);
  });
}

void mma_async(const std::optional<TileOperand>& left_tile, std::span<const Slot> left_words,
               const TileOperand& right, const FragmentOperand& accumulator, Slot adds,
               Where where) {
  const Signature call = with({where, left_words, accumulator.words, adds}, right);
  record(left_tile ? with(call, *left_tile) : call, [&](Tracer& tracer) {
    const Value tile = left_tile ? make_tile(tracer, *left_tile) : Value();
    const Values words = read(tracer, left_words);
    const Value other = make_tile(tracer, right);
    const Values before = read(tracer, accumulator.words);
    auto op = tracer.ops.make<MmaAsyncOp>(tile, words, other, before, read(tracer, adds),
                                          type_of(tracer, accumulator));
    write(tracer, accumulator.words, op.getWords());
  });
}

void mma_wait(const FragmentOperand& accumulator, u32 pending, Where where) {
  record({where, accumulator.words, pending}, [&](Tracer& tracer) {
    auto op = tracer.ops.make<MmaWaitOp>(read(tracer, accumulator.words), pending,
                                         type_of(tracer, accumulator));
    write(tracer, accumulator.words, op.getWords());
  });
}

void mbarrier_init(Slot first, u32 count, u32 arrivals, Where where) {
  record({where, first, count, arrivals}, [&](Tracer& tracer) {
    tracer.ops.make<MbarrierInitOp>(read(tracer, first), count, arrivals);
  });
}

void mbarrier_arrive(Slot barrier, std::optional<Slot> cube, Where where) {
  record({where, barrier, cube.value_or(barrier)}, [&](Tracer& tracer) {
    const Value address = read(tracer, barrier);
    tracer.ops.make<MbarrierArriveOp>(address, read(tracer, cube));
  });
}

void mbarrier_expect(Slot barrier, Slot bytes, Where where) {
  record({where, barrier, bytes}, [&](Tracer& tracer) {
    const Value address = read(tracer, barrier);
    tracer.ops.make<MbarrierExpectOp>(address, read(tracer, bytes));
  });
}

void mbarrier_complete(Slot barrier, Slot bytes, Where where) {
  record({where, barrier, bytes}, [&](Tracer& tracer) {
    const Value address = read(tracer, barrier);
    tracer.ops.make<MbarrierCompleteOp>(address, read(tracer, bytes));
  });
}

void mbarrier_wait(Slot barrier, Slot phase, Where where) {
  record({where, barrier, phase}, [&](Tracer& tracer) {
    const Value address = read(tracer, barrier);
    tracer.ops.make<MbarrierWaitOp>(address, read(tracer, phase));
  });
}

void tensor_load(Slot map, std::span<const Slot> corner, const TileOperand& to, Slot barrier,
                 std::optional<Slot> cubes, Where where) {
  record(with({where, map, corner, barrier, cubes.value_or(barrier)}, to), [&](Tracer& tracer) {
    const Values coordinates = read(tracer, corner);
    const Value tile = make_tile(tracer, to);
    const Values others{read(tracer, map), read(tracer, barrier), read(tracer, cubes)};
    tracer.ops.make<TensorLoadOp>(others[0], coordinates, tile, others[1], others[2]);
  });
}

void tensor_store(const TileOperand& from, Slot map, std::span<const Slot> corner, Where where) {
  record(with({where, map, corner}, from), [&](Tracer& tracer) {
    const Values coordinates = read(tracer, corner);
    const Value tile = make_tile(tracer, from);
    tracer.ops.make<TensorStoreOp>(read(tracer, map), coordinates, tile);
  });
}

void bulk_copy(Slot from, Slot to, Slot bytes, std::optional<Slot> barrier, Where where) {
  record({where, from, to, bytes, barrier.value_or(bytes)}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const Cell buffer = tracer.cell(barrier ? from : to);
    const Cell shared = tracer.cell(barrier ? to : from);
    if (llvm::cast<MemoryType>(buffer.value.getType()).getSpace() != Space::global ||
        !shared.value.getDefiningOp<SharedOp>()) {
      tracer.refuse("copy_async copies from a buffer to a Shared with a Barrier, and from a Shared "
                    "to a buffer without one");
    }
    const Value far = ops.convert(buffer.position, ops.getI64Type());
    const Value near = ops.convert(shared.position, ops.getI32Type());
    const Value count = read(tracer, bytes);
    if (barrier)
      ops.make<BulkLoadOp>(buffer.value, far, shared.value, near, count, read(tracer, barrier));
    else
      ops.make<BulkStoreOp>(buffer.value, far, shared.value, near, count);
  });
}

void prefetch(Slot from, Slot bytes, Where where) {
  record({where, from, bytes}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const Cell buffer = tracer.cell(from);
    if (llvm::cast<MemoryType>(buffer.value.getType()).getSpace() != Space::global)
      tracer.refuse("prefetch takes a slice of a buffer; other memory is not in the L2 cache");
    ops.make<PrefetchOp>(buffer.value, ops.convert(buffer.position, ops.getI64Type()),
                         read(tracer, bytes));
  });
}

void copy_wait(u32 pending, Where where) {
  record({where, pending}, [&](Tracer& tracer) { tracer.ops.make<CopyWaitOp>(pending); });
}

void proxy_fence(std::span<const Slot> memories, Where where) {
  record({where, memories}, [&](Tracer& tracer) {
    Values values;
    for (const Slot memory : memories) values.push_back(tracer.cell(memory).value);
    tracer.ops.make<ProxyFenceOp>(values);
  });
}

void load_async(Slot to, Slot from, Where where) {
  record({where, to, from}, [&](Tracer& tracer) {
    const Value value = read(tracer, from);
    Cell& place = tracer.cell(to);
    if (place.kind != Cell::Kind::element || !place.value.getDefiningOp<SharedOp>())
      tracer.refuse("load_async copies to an element of a Shared or a Tile; assign anything else");
    tracer.write(place, value);
    llvm::cast<StoreOp>(*std::prev(tracer.ops.getInsertionPoint()))
        .setAsync(tracer.specialization().features.async_loads);
  });
}

void load_commit(Where where) {
  record({where}, [&](Tracer& tracer) { tracer.ops.make<LoadCommitOp>(); });
}

void load_wait(u32 pending, Where where) {
  record({where, pending}, [&](Tracer& tracer) { tracer.ops.make<LoadWaitOp>(pending); });
}

} // namespace cube::detail::builder
