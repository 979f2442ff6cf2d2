// Tiles, fragments and the tensor cores.

#include "ir/errors.hpp"
#include "ir/fragment_layout.hpp"
#include "runtime/devices/check/interpreter.hpp"
#include "runtime/stream/assertions.hpp"

#include <cube/ir/narrow_float.hpp>

namespace cube::ir {
namespace {

/// The results of an `mma_async` are ready at once, but the idle high half of each has the number
/// of that `mma_async` in its plane, from 1. Variables pass the mark on, and other users check it.
constexpr unsigned mark_shift = 32;

using Decoder = double (*)(uint64_t);

template <class T, class Bits>
double decode(uint64_t bits) {
  const auto value = std::bit_cast<T>(static_cast<Bits>(bits));
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return static_cast<f32>(value);
  }
}

Decoder decoder_for(Type element) {
  if (element.isUnsignedInteger()) return decode<u8, u8>;
  if (element.isF64()) return decode<f64, u64>;
  if (element.isInteger()) return element.isInteger(8) ? decode<i8, u8> : decode<i32, u32>;
  if (isa<mlir::Float8E4M3FNType>(element)) return decode<e4m3, u8>;
  if (isa<mlir::Float8E5M2Type>(element)) return decode<e5m2, u8>;
  if (element.isF32()) return decode<f32, u32>;
  return element.isF16() ? decode<f16, u16> : decode<bf16, u16>;
}

FragmentLayout layout_of(FragmentType type) {
  return {warp_units, static_cast<MatrixUse>(type.getUse()), type.getRows(), type.getColumns(),
          type.element_bytes()};
}

} // namespace

struct Interpreter::Dense {
  Dense(unsigned height, unsigned width)
      : rows(height), columns(width), values(size_t{height} * width) {}

  [[nodiscard]] size_t index(Position at) const { return size_t{at.row} * columns + at.column; }

  /// Products are exact, and so are sums of integers.
  void accumulate(const Dense& left, const Dense& right) {
    for (unsigned y = 0; y < rows; ++y) {
      double* sums = &values[index({y, 0})];
      for (unsigned k = 0; k < right.rows; ++k) {
        const double a = left.values[left.index({y, k})];
        const double* b = &right.values[right.index({k, 0})];
        for (unsigned x = 0; x < columns; ++x) sums[x] += a * b[x];
      }
    }
  }

  unsigned rows;
  unsigned columns;
  std::vector<double> values;
};

size_t Interpreter::Tile::offset(unsigned stored_row, unsigned byte) const {
  const size_t panel = type.getPanelBytes();
  const size_t column = size_t{skipped} + byte;
  const size_t swizzle = stored_row % 8 * panel / 128 * piece_bytes;
  return start + column / panel * type.getPanelStride() + stored_row * panel +
         (column % panel ^ swizzle);
}

size_t Interpreter::Tile::element_offset(unsigned row, unsigned column) const {
  if (type.is_transposed()) std::swap(row, column);
  return offset(row, column * type.element_bytes());
}

Interpreter::Tile Interpreter::tile_of(Value tile, uint32_t unit) {
  auto op = tile.getDefiningOp<TileOp>();
  return {op.getType(), op.getMemory(), word(op.getStart(), unit), word(op.getSkipped(), unit)};
}

void Interpreter::check_not_in_use(Operation* op, uint32_t unit, const Piece& piece,
                                   bool is_write) const {
  const auto is_running = [&](const Piece::Use& use) {
    return use.op != nullptr && !grid_.races.clocks.precedes(use.event, agent(unit));
  };
  if (is_running(piece.write)) {
    fault(op, unit,
          llvm::formatv("a tile is {0} before its copy has landed: no wait for the copy at {1} "
                        "comes before this {2}; check the wait's phase, and the byte count",
                        is_write ? "overwritten" : "read", line_of(piece.write.op), kind_of(op)));
  }
  if (!is_write) return;
  for (const Piece::Use& read : piece.reads) {
    if (!is_running(read)) continue;
    fault(
        op, unit,
        llvm::formatv("a tile is overwritten while in use: no {0} for the {1} at {2} comes before "
                      "this {3}",
                      isa<MmaAsyncOp>(read.op) ? "mma_wait" : "copy_wait", kind_of(read.op),
                      line_of(read.op), kind_of(op)));
  }
}

std::byte* Interpreter::touch_piece(Operation* op, uint32_t unit, Region& region, size_t offset,
                                    Event event) {
  if (offset + piece_bytes > region.size)
    fault(op, unit, "out of bounds: this lies past the end of its memory");
  const bool is_write = isa<TensorLoadOp, BulkLoadOp>(op);
  RaceFinder& races = grid_.races;
  Piece& piece = region.pieces[offset / piece_bytes];
  std::byte* place = region.start + offset;
  check_not_in_use(op, unit, piece, is_write);
  races.visit_conflicts(
      std::bit_cast<uint64_t>(place), is_write, [&](const RaceFinder::Stamp& other) {
        const bool is_ordered = races.is_ordered(other, cube_, unit);
        if (is_ordered &&
            races.clocks.is_fenced({races.agent(other.cube, other.unit), other.time}, agent(unit)))
          return;
        const char* problem = is_ordered ? "a missing fence: no publish_tiles() orders"
                              : is_write ? "a tile is overwritten while in use: nothing orders"
                                         : "a data race in shared memory: nothing orders";
        fault(op, unit,
              llvm::formatv("{0} the {1} at {2} by {3} before this {4}", problem, kind_of(other.op),
                            line_of(other.op), cube::detail::unit_name(other.cube, other.unit),
                            kind_of(op)));
      });
  if (is_write) {
    piece = {{op, event}, {}};
  } else {
    llvm::erase_if(piece.reads,
                   [&](const Piece::Use& use) { return use.event.agent == event.agent; });
    piece.reads.push_back({op, event});
  }
  return place;
}

Units Interpreter::whole_planes(Operation* op, const Units& active) const {
  Units firsts;
  for (size_t i = 0; i < active.size(); i += warp_units) {
    const size_t last = i + warp_units - 1;
    if (active[i] % warp_units != 0 || last >= active.size() ||
        active[last] != active[i] + warp_units - 1)
      fault(op, active[i], "only a part of the plane is here, and a Matrix needs all its units");
    firsts.push_back(active[i]);
  }
  return firsts;
}

void Interpreter::run(LoadMatrixOp op, const Units& active) {
  (void)whole_planes(op, active);
  const FragmentLayout layout = layout_of(op.getFragment());
  const unsigned bytes = op.getFragment().element_bytes();
  const unsigned per_word = 4 / bytes;
  for (const uint32_t unit : active) {
    const Tile tile = tile_of(op.getTile(), unit);
    const Region& region = regions_.at(tile.memory);
    for (unsigned i = 0; i < layout.size(); ++i) {
      const auto [y, x] = layout.element(unit % warp_units, i);
      uint64_t bits = 0;
      std::memcpy(&bits, touch(op, unit, region, tile.element_offset(y, x), bytes), bytes);
      uint64_t& whole = row(op.getWords()[i / per_word])[unit];
      whole = i % per_word == 0 ? bits : whole | bits << (i % per_word * bytes * 8);
    }
  }
}

void Interpreter::run(StoreMatrixOp op, const Units& active) {
  (void)whole_planes(op, active);
  const FragmentLayout layout = layout_of(op.getFragment());
  for (const uint32_t unit : active) {
    const Tile tile = tile_of(op.getTile(), unit);
    for (unsigned i = 0; i < layout.size(); ++i) {
      const auto [y, x] = layout.element(unit % warp_units, i);
      write(touch(op, unit, regions_.at(tile.memory), tile.element_offset(y, x), 2),
            word(op.getWords()[i / 2], unit) >> (i % 2 * 16), 2);
    }
  }
}

Interpreter::Dense Interpreter::read_fragment(FragmentType type, ValueRange words,
                                              uint32_t first_unit) {
  const FragmentLayout layout = layout_of(type);
  const Decoder number = decoder_for(type.getElement());
  const unsigned bytes = type.element_bytes();
  Dense matrix(type.getRows(), type.getColumns());
  for (unsigned i = 0; i < layout.size(); ++i) {
    const uint64_t* low = row(words[i * bytes / 4]) + first_unit;
    const uint64_t* high = row(words[((i + 1) * bytes - 1) / 4]) + first_unit;
    for (unsigned unit = 0; unit < warp_units; ++unit) {
      const uint64_t bits = high[unit] << 32U | static_cast<uint32_t>(low[unit]);
      matrix.values[matrix.index(layout.element(unit, i))] = number(bits >> (i * bytes % 4 * 8));
    }
  }
  return matrix;
}

void Interpreter::write_fragment(FragmentType type, ValueRange words, uint32_t first_unit,
                                 const Dense& matrix, uint64_t mark) {
  const FragmentLayout layout = layout_of(type);
  const bool is_integer = type.getElement().isInteger();
  const unsigned each = type.element_bytes() / 4;
  for (unsigned i = 0; i < layout.size() * each; ++i) {
    uint64_t* held = row(words[i]) + first_unit;
    for (unsigned unit = 0; unit < warp_units; ++unit) {
      const double value = matrix.values[matrix.index(layout.element(unit, i / each))];
      const uint64_t bits = is_integer  ? static_cast<uint64_t>(static_cast<int64_t>(value))
                            : each == 2 ? std::bit_cast<uint64_t>(value) >> (i % 2 * 32)
                                        : std::bit_cast<uint32_t>(static_cast<f32>(value));
      held[unit] = mark << mark_shift | static_cast<uint32_t>(bits);
    }
  }
}

void Interpreter::run(MmaOp op, const Units& active) {
  mlir::Builder types(op);
  const auto element = [&](MmaType half_unsigned) -> Type {
    switch (op.getType()) {
    case MmaType::f16: return types.getF16Type();
    case MmaType::bf16: return types.getBF16Type();
    case MmaType::tf32: return types.getF32Type();
    case MmaType::f64: return types.getF64Type();
    default:
      return types.getIntegerType(8, op.getType() != MmaType::u8 && op.getType() != half_unsigned);
    }
  };
  const Type operand = element(MmaType::u8_s8);
  const auto atom = [&](FragmentUse use, Type of) {
    const Position shape =
        atom_of(static_cast<MatrixUse>(use), operand.getIntOrFloatBitWidth() / 8);
    return FragmentType::get(op.getContext(), use, shape.row, shape.column, of);
  };
  const FragmentType left = atom(FragmentUse::left, operand);
  const FragmentType right = atom(FragmentUse::right, element(MmaType::s8_u8));
  const FragmentType accumulator =
      atom(FragmentUse::accumulator, operand.isInteger() ? types.getI32Type()
                                     : operand.isF64()   ? operand
                                                         : types.getF32Type());
  const ValueRange words = op.getValues();
  for (const uint32_t first : whole_planes(op, active)) {
    Dense sums = read_fragment(accumulator, words.take_back(accumulator.words()), first);
    sums.accumulate(read_fragment(left, words, first),
                    read_fragment(right, words.drop_front(left.words()), first));
    write_fragment(accumulator, op.getResults(), first, sums, 0);
  }
}

void Interpreter::run(CooperativeMmaOp op, const Units& active) {
  const CooperativeMma& mma = *find_mma(grid_.target.cooperative_mmas, op.operand_type());
  const bool is_integer = mma.operand == DType::i8;
  const auto read = [&](MatrixUse use, ValueRange words, uint32_t first) {
    const Decoder number = use == MatrixUse::sums
                               ? (is_integer ? decode<i32, u32> : decode<f32, u32>)
                           : is_integer                ? decode<i8, u8>
                           : mma.operand == DType::f16 ? decode<f16, u16>
                                                       : decode<bf16, u16>;
    Dense matrix(mma.shape(use).row, mma.shape(use).column);
    for (const auto [n, at] : llvm::enumerate(mma.layout(use))) {
      const size_t each = mma.layout(use).size() / warp_units;
      const size_t byte = n % each * mma.element_bytes(use);
      matrix.values[matrix.index(at)] =
          number(row(words[byte / 4])[first + n / each] >> (byte % 4 * 8));
    }
    return matrix;
  };
  for (const uint32_t first : whole_planes(op, active)) {
    Dense sums = read(MatrixUse::sums, op.getAccumulator(), first);
    sums.accumulate(read(MatrixUse::left, op.getLeft(), first),
                    read(MatrixUse::right, op.getRight(), first));
    for (const auto [n, at] : llvm::enumerate(mma.layout(MatrixUse::sums))) {
      const double sum = sums.values[sums.index(at)];
      row(op.getResults()[n % op.getNumResults()])[first + n / op.getNumResults()] =
          is_integer ? static_cast<uint32_t>(static_cast<int64_t>(sum))
                     : std::bit_cast<uint32_t>(static_cast<f32>(sum));
    }
  }
}

Interpreter::Dense Interpreter::read_tile(MmaAsyncOp op, Value operand, uint32_t unit,
                                          unsigned first_row, unsigned rows, Event event) {
  const Tile tile = tile_of(operand, unit);
  Region& region = regions_.find(tile.memory)->second;
  const Decoder number = decoder_for(tile.type.getElement());
  const unsigned bytes = tile.type.element_bytes();
  const bool is_transposed = tile.type.is_transposed();
  // The elements of one piece.
  const Position run =
      is_transposed ? Position{piece_bytes / bytes, 1} : Position{1, piece_bytes / bytes};
  Dense matrix(rows, tile.type.getColumns());
  for (unsigned y = 0; y < rows; y += run.row) {
    for (unsigned x = 0; x < matrix.columns; x += run.column) {
      const std::byte* piece =
          touch_piece(op, unit, region, tile.element_offset(first_row + y, x), event);
      if (llvm::is_contained(ArrayRef(region.bytes->written(piece), piece_bytes), false))
        report_unwritten(op, unit, region);
      for (unsigned i = 0; i < piece_bytes / bytes; ++i) {
        uint32_t bits = 0;
        std::memcpy(&bits, piece + size_t{i} * bytes, bytes);
        matrix.values[matrix.index(is_transposed ? Position{y + i, x} : Position{y, x + i})] =
            number(bits);
      }
    }
  }
  return matrix;
}

void Interpreter::enter(MmaAsyncOp op, Strand& strand) {
  const uint32_t first = whole_planes(op, strand.active)[0];
  check_accumulators(op, op.getLeftWords(), strand);
  const Event event = enqueue(strand.mmas, op);
  const TileType right = op.getRight().getType();
  const FragmentType accumulator = op.getFragment();
  const unsigned rows = accumulator.getRows();
  Dense left =
      op.getLeftTile()
          ? read_tile(op, op.getLeftTile(), first, first / warp_units % 4 * rows, rows, event)
          : read_fragment(FragmentType::get(op.getContext(), FragmentUse::left, rows,
                                            right.getRows(), right.getElement()),
                          op.getLeftWords(), first);
  Dense sums = word(op.getAdds(), first) != 0
                   ? read_fragment(accumulator, op.getAccumulator(), first)
                   : Dense(rows, accumulator.getColumns());
  Dense other = read_tile(op, op.getRight(), first, 0, right.getRows(), event);
  if (right.getElement().isF32()) {
    for (auto& value : llvm::concat<double>(left.values, other.values))
      value = std::bit_cast<f32>(std::bit_cast<u32>(static_cast<f32>(value)) & 0xFFFFE000U);
  }
  sums.accumulate(left, other);
  write_fragment(accumulator, op.getWords(), first, sums, strand.mmas.started);
}

void Interpreter::enter(MmaWaitOp op, Strand& strand) {
  (void)whole_planes(op, strand.active);
  drain(strand.mmas, op.getPending(), strand.active);
  copy(op.getWords(), op.getAccumulator(), strand.active);
}

void Interpreter::check_accumulators(Operation* op, ValueRange values, const Strand& strand) {
  const AsyncQueue& queue = strand.mmas;
  const uint64_t ended = queue.started - queue.pending.size();
  for (const Value value : values) {
    if (!value.getType().isInteger(32)) continue;
    uint64_t* held = row(value);
    for (const uint32_t unit : strand.active) {
      if (const uint64_t mark = held[unit] >> mark_shift; mark > ended) {
        fault(op, unit,
              "an accumulator is touched before its wait: the mma_async at " +
                  line_of(queue.pending.at(mark - ended - 1).op) +
                  " may still be running; call mma_wait first");
      }
      held[unit] = static_cast<uint32_t>(held[unit]);
    }
  }
}

void Interpreter::check_warpgroups() const {
  for (size_t plane = 0; plane < strands.size(); ++plane) {
    const AsyncQueue& own = strands[plane].mmas;
    for (size_t other = plane / 4 * 4; other < plane / 4 * 4 + 4; ++other) {
      if (own.started <= (other < strands.size() ? strands[other].mmas.started : 0)) continue;
      fault(
          own.last, strands[plane].first,
          llvm::formatv("mma_async needs a whole warpgroup, but plane {0} starts fewer than plane "
                        "{1}; the four planes from a multiple of 4 on start each together",
                        other, plane));
    }
  }
}

} // namespace cube::ir
