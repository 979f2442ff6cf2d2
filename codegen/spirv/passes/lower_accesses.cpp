// A buffer is reached by address, as any aligned type that the device can store. An array and the
// shared memory have one type in SPIR-V, so they are words. Whatever is smaller than memory can
// take is a field of a word, and atomics change it without harm to its neighbours.

#include "codegen/spirv/passes/passes.hpp"
#include "passes/atomics.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Rewrites one access. Its guard is left to the caller.
class Lowering {
public:
  Lowering(Builder& ops, const Access& access, unsigned word_bytes, const VulkanFeatures& vulkan)
      : ops_(ops), access_(access), vulkan_(vulkan), word_bytes_(word_bytes),
        word_(ops.getIntegerType(8 * word_bytes)), in_buffer_(access.space() == Space::global),
        unit_(std::min<unsigned>({word_bytes, access.align, lowest_bit(bytes_of(access.type))})) {}

  Values lower(Operation* op) {
    if (auto atomic = dyn_cast<AtomicOp>(op)) return {update(atomic)};
    if (isa<LoadOp>(op)) return {load()};
    store(llvm::cast<StoreOp>(op).getValue());
    return {};
  }

  /// A load that keeps its guard, or null if it takes more than one instruction for each piece.
  Value load_under_guard() {
    return in_buffer_ && reaches_units() ? load(access_.guard()) : Value();
  }

private:
  /// The word that holds some bytes, and their place in it.
  struct Field {
    Value offset;
    Expr shift;
  };

  static unsigned lowest_bit(unsigned number) { return number & (~number + 1); }

  [[nodiscard]] Type unit_type() const { return ops_.getIntegerType(8 * unit_); }
  [[nodiscard]] unsigned units() const { return bytes_of(access_.type) / unit_; }

  /// The type that a buffer is accessed as in one piece, or null.
  [[nodiscard]] Type whole_type() const {
    if (!in_buffer_ || unit_ != word_bytes_) return {};
    const unsigned lane_bytes = bytes_of(element_of(access_.type));
    return lane_bytes >= unit_ && access_.align >= lane_bytes ? access_.type
                                                              : with_width(word_, units());
  }

  [[nodiscard]] bool reaches_units() const {
    return unit_ == word_bytes_ ||
           (in_buffer_ && (unit_ == 1 ? vulkan_.storage_8 : vulkan_.storage_16));
  }

  Value as(Value value, Type type) {
    if (width_of(value) == width_of(type)) return ops_.reinterpret(value, element_of(type));
    return ops_.make<BitcastOp>(type, value);
  }

  Field field_at(Value offset) {
    Expr address(ops_, offset);
    if (in_buffer_)
      address = address + address.with(ops_.make<AddressOp>(access_.memory)).to(address.type());
    const Expr skipped = address & (word_bytes_ - 1);
    return {ops_.sub(offset, skipped), skipped.to(word_) << 3};
  }

  Expr atomic(Update update, Value offset, Value value, Value expected = {},
              bool is_signed = false) {
    return {ops_, ops_.make<AtomicOp>(value.getType(), update, access_.memory, offset, value,
                                      expected, Value(), is_signed)};
  }

  /// Other units may be changing other fields of the word.
  Expr load_word(Value offset) {
    if (access_.space() != Space::local && is_written(access_.memory))
      return atomic(Update::load, offset, ops_.zero(word_));
    return {ops_, ops_.make<LoadOp>(word_, access_.memory, offset, Value(), word_bytes_)};
  }

  Value load_unit(Value offset, Value guard) {
    if (reaches_units())
      return ops_.make<LoadOp>(unit_type(), access_.memory, offset, guard, unit_);
    const Field field = field_at(offset);
    return (load_word(field.offset) >> field.shift).to(unit_type());
  }

  void store_unit(Value value, Value offset) {
    if (reaches_units()) {
      ops_.make<StoreOp>(value, access_.memory, offset, Value(), unit_);
      return;
    }
    const Field field = field_at(offset);
    const Expr others = ~(field.shift.like(llvm::maxUIntN(uint64_t{8} * unit_)) << field.shift);
    const Expr placed = Expr(ops_, value).to(word_) << field.shift;
    if (access_.space() == Space::local) {
      ops_.make<StoreOp>((load_word(field.offset) & others) | placed, access_.memory, field.offset,
                         Value(), word_bytes_);
    } else {
      atomic(Update::bit_and, field.offset, others);
      atomic(Update::bit_or, field.offset, placed);
    }
  }

  Value load(Value guard = {}) {
    if (const Type whole = whole_type()) {
      return as(ops_.make<LoadOp>(whole, access_.memory, access_.offset, guard, access_.align),
                access_.type);
    }
    Values parts;
    for (const unsigned i : llvm::seq(units()))
      parts.push_back(load_unit(ops_.add(access_.offset, uint64_t{i} * unit_), guard));
    return as(ops_.concat(parts), access_.type);
  }

  void store(Value value) {
    if (const Type whole = whole_type()) {
      ops_.make<StoreOp>(as(value, whole), access_.memory, access_.offset, Value(), access_.align);
      return;
    }
    const Value parts = as(value, with_width(unit_type(), units()));
    for (const unsigned i : llvm::seq(units()))
      store_unit(ops_.lanes(parts, i), ops_.add(access_.offset, uint64_t{i} * unit_));
  }

  Value update(AtomicOp op) {
    const Expr value(ops_, op.getValue());
    const Update kind = op.getUpdate();
    const bool sums = kind == Update::add || kind == Update::sub;
    // The device's own sum need not keep subnormals, even where its arithmetic does.
    if (is_float(value.type()) && sums && in_buffer_ && vulkan_.atomic_float_add &&
        !vulkan_.subnormals_32)
      return atomic(Update::add, access_.offset, kind == Update::add ? value : -value);
    const bool computes = is_float(value.type()) && kind > Update::compare_exchange;
    if (computes || bytes_of(value.type()) < word_bytes_) return update_by_exchange(op);
    return atomic(kind, access_.offset, value.bits(),
                  op.getExpected() ? ops_.bits(op.getExpected()) : Value(), op.getIsSigned())
        .as(value.type());
  }

  Value update_by_exchange(AtomicOp op) {
    const Field field = bytes_of(op.getType()) == word_bytes_
                            ? Field{access_.offset, {ops_, ops_.zero(word_)}}
                            : field_at(access_.offset);
    const auto value_in = [&](const Expr& word) {
      return (word >> field.shift)
          .to(ops_.getIntegerType(lane_bits(op.getType())))
          .as(op.getType());
    };
    const Expr first = atomic(Update::load, field.offset, ops_.zero(word_));
    if (op.getUpdate() == Update::load) return value_in(first);
    LoopOp loop = ops_.loop({}, nullptr, Values{first});
    {
      const Builder::InsertionGuard guard(ops_);
      ops_.setInsertionPointToEnd(loop.getBody());
      const Expr word = first.with(loop.carried()[0]);
      const Expr old = value_in(word);
      const Expr flips = (old.bits() ^ updated(op, old).bits()).to(word_) << field.shift;
      const Expr found = atomic(Update::compare_exchange, field.offset, word ^ flips, word);
      ops_.make<NextOp>(found.is_not(word), Values{found});
    }
    return value_in(first.with(loop.getResult(0)));
  }

  Builder& ops_;
  const Access& access_;
  const VulkanFeatures& vulkan_;
  unsigned word_bytes_;
  Type word_;
  bool in_buffer_;
  /// The access is made of aligned pieces of this many bytes.
  unsigned unit_;
};

bool stores_field(Operation* op) {
  auto store = dyn_cast<StoreOp>(op);
  return store && (store.getAlign() < 4 || bytes_of(store.getValue().getType()) % 4 != 0);
}

bool is_guarded_load(Operation* op) {
  auto load = dyn_cast<LoadOp>(op);
  return load && load.getGuard() && load.getMemory().getType().getSpace() == Space::global;
}

/// Storing a field reads its word first, and whatever comes of an undefined word is undefined.
void clear(ArrayOp array) {
  constexpr uint64_t most_unrolled = 512;
  Builder ops(array);
  ops.setInsertionPointAfter(array);
  const Expr zero(ops, ops.zero(ops.getI32Type()));
  if (array.getBytes() <= most_unrolled) {
    for (uint64_t at = 0; at < array.getBytes(); at += 4)
      ops.make<StoreOp>(zero, array, zero.like(at), Value(), 4U);
    return;
  }
  LoopOp loop = ops.loop({}, nullptr, Values{zero});
  ops.setInsertionPointToEnd(loop.getBody());
  const Expr at = zero.with(loop.carried()[0]);
  ops.make<StoreOp>(zero, array, at, Value(), 4U);
  ops.make<NextOp>(at + 4 < array.getBytes(), Values{at + 4});
}

} // namespace

LogicalResult lower_accesses(KernelOp kernel, const TargetInfo& target) {
  // A dead atomic is kept, so the back end finds the same size.
  const unsigned shared_word = shared_word_bytes(kernel);
  // A driver takes about the square of a kernel's branches, and of the loads between two.
  constexpr size_t most_branches = 500;
  constexpr size_t loads_for_a_branch = 128;
  const bool spares_branches = collect_if(kernel, is_guarded_load).size() > most_branches;
  size_t loads = 0;
  for (Operation* op : collect(kernel)) {
    if (isa<ArrayOp>(op) && llvm::any_of(op->getUsers(), stores_field))
      clear(llvm::cast<ArrayOp>(op));
    const auto access = Access::of(op);
    if (!access) continue;
    if (isa<AtomicOp>(op) && lane_bits(access->type) == 64 && !target.features.atomics_64) {
      return mlir::emitError(op->getLoc()) << "this atomic needs the feature atomics_64, which "
                                           << target.name << " lacks; use 32-bit atomics";
    }
    Builder ops(op);
    Lowering lowering(ops, *access, access->space() == Space::shared ? shared_word : 4,
                      target.vulkan);
    if (spares_branches && is_guarded_load(op) && ++loads % loads_for_a_branch != 0) {
      if (const Value loaded = lowering.load_under_guard()) {
        replace(op, loaded);
        continue;
      }
    }
    const auto lower = [&] { return lowering.lower(op); };
    const auto zeros = [&] { return isa<StoreOp>(op) ? Values() : Values{ops.zero(access->type)}; };
    replace(op, access->guard()
                    ? Values(ops.branch(access->guard(), op->getResultTypes(), lower, zeros))
                    : lower());
  }
  return mlir::success();
}

} // namespace cube::ir
