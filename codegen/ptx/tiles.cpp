#include "codegen/ptx/tiles.hpp"
#include "codegen/ptx/assembly.hpp"
#include "codegen/ptx/wgmma_operands.hpp"
#include "ir/fragment_layout.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace cube::ir {
namespace {

/// The addresses within a tile; see `TileType`.
class TileAddresses {
public:
  TileAddresses(llvm::IRBuilder<>& ir, TileOp op, const llvm::DenseMap<Value, IrValue>& values)
      : type(op.getType()), ir_(ir), start_(values.at(op.getStart())),
        skipped_(values.at(op.getSkipped())),
        memory_(ir.CreateTrunc(ir.CreatePtrToInt(values.at(op.getMemory()), ir.getInt64Ty()),
                               ir.getInt32Ty())) {}

  /// Of a byte of a stored row.
  [[nodiscard]] IrValue at(IrValue row, IrValue byte) const {
    return ir_.CreateAdd(memory_, ir_.CreateAdd(offset(row, byte), start_));
  }
  [[nodiscard]] IrValue at(unsigned byte) const { return at(word(0), word(byte)); }

  /// How wgmma finds 32 bytes of K. `is_across_k` if each stored row is one position of K.
  [[nodiscard]] IrValue descriptor(bool is_across_k, unsigned step) const {
    const unsigned panel = type.getPanelBytes();
    const uint64_t swizzle = panel == 128 ? 1 : panel == 64 ? 2 : 3;
    const uint64_t eight_rows = 8 * panel / 16;
    const unsigned next_panel = is_across_k ? type.getPanelStride() / 16 : 1;
    // Steps differ by a constant that is added last.
    IrValue first = is_across_k ? at(0) : ir_.CreateAdd(memory_, start_);
    IrValue ahead =
        is_across_k ? word(step * panel) : ir_.CreateLShr(offset(word(0), word(32 * step)), 4);
    IrValue low = ir_.CreateAdd(ir_.CreateAnd(ir_.CreateLShr(first, 4), 0x3FFF), ahead);
    low = ir_.CreateAdd(low, word(next_panel << 16U));
    return ir_.CreateOr(ir_.CreateZExt(low, ir_.getInt64Ty()), swizzle << 62U | eight_rows << 32U);
  }

  TileType type;

private:
  [[nodiscard]] IrValue word(unsigned value) const { return ir_.getInt32(value); }

  [[nodiscard]] IrValue offset(IrValue row, IrValue byte) const {
    const unsigned panel = type.getPanelBytes();
    IrValue column = ir_.CreateAdd(skipped_, byte);
    IrValue swizzle =
        ir_.CreateShl(ir_.CreateLShr(ir_.CreateAnd(row, 7), llvm::Log2_32(128 / panel)), 4);
    IrValue in_row = ir_.CreateXor(ir_.CreateAnd(column, panel - 1), swizzle);
    IrValue in_panel = ir_.CreateAdd(in_row, ir_.CreateMul(row, word(panel)));
    IrValue panels = ir_.CreateLShr(column, llvm::Log2_32(panel));
    return ir_.CreateAdd(in_panel, ir_.CreateMul(panels, word(type.getPanelStride())));
  }

  llvm::IRBuilder<>& ir_;
  IrValue start_;
  IrValue skipped_;
  IrValue memory_;
};

std::string name_in_ptx(Type element) {
  if (element.isInteger()) return 's' + std::to_string(element.getIntOrFloatBitWidth());
  if (isa<mlir::Float8E4M3FNType>(element)) return "e4m3";
  if (isa<mlir::Float8E5M2Type>(element)) return "e5m2";
  return element.isBF16() ? "bf16" : 'f' + std::to_string(element.getIntOrFloatBitWidth());
}

/// Whether floats are computed in the block since the last matmul started or ended.
bool follows_arithmetic(MmaWaitOp wait) {
  for (Operation* op = wait->getPrevNode(); op != nullptr && !isa<MmaAsyncOp, MmaWaitOp>(op);
       op = op->getPrevNode()) {
    if (!isa<arith::ConstantOp>(op) &&
        llvm::any_of(op->getResultTypes(), [](Type type) { return is_float(type); }))
      return true;
  }
  return false;
}

/// Whether anything but TMA and wgmma may access shared memory. If not, a proxy fence orders
/// nothing.
bool units_access_shared(KernelOp kernel) {
  return any_operation(kernel, [](Operation* op) {
    const auto access = Access::of(op);
    return access ? access->space() == Space::shared
                  : isa<LoadMatrixOp, StoreMatrixOp, InlinePtxOp>(op);
  });
}

class TileEmitter {
public:
  TileEmitter(llvm::IRBuilder<>& ir, const llvm::DenseMap<Value, IrValue>& values,
              const TargetInfo& target)
      : ir_(ir), values_(values), is_turing_(target.features.compute_capability < 80),
        has_wide_f64_(target.features.compute_capability >= 90),
        own_shared_(target.features.compute_capability >= 100 ? "shared::cta" : "shared::cluster") {
  }

  IrValues emit(LoadMatrixOp op) {
    IrValues words;
    for_each_move(op, [&](const std::string& form, unsigned blocks, IrValue address) {
      Assembly ptx(ir_, blocks);
      words.append(
          ptx.emit(llvm::formatv("ld{0} {1}, [{2}];", form, ptx.results(), ptx.name(address))));
    });
    return words;
  }

  IrValues emit(StoreMatrixOp op) {
    mlir::OperandRange rest = op.getWords();
    for_each_move(op, [&](const std::string& form, unsigned blocks, IrValue address) {
      Assembly ptx(ir_);
      const std::string place = ptx.name(address);
      ptx.emit(
          llvm::formatv("st{0} [{1}], {2};", form, place, ptx.list(get(rest.take_front(blocks)))));
      rest = rest.drop_front(blocks);
    });
    return {};
  }

  IrValues emit(MmaOp op) {
    if (op.getType() == MmaType::f64) return multiply_f64(get(op.getValues()));
    constexpr std::array all_types{"f32.f16.f16.f32", "f32.bf16.bf16.f32", "f32.tf32.tf32.f32",
                                   "s32.s8.s8.s32",   "s32.u8.u8.s32",     "s32.s8.u8.s32",
                                   "s32.u8.s8.s32"};
    const StringRef types = all_types.at(static_cast<size_t>(op.getType()));
    const IrValues words = get(op.getValues());
    const bool has_bytes = types.starts_with("s32");
    if (!is_turing_) {
      const char* k = has_bytes ? "k32" : op.getType() == MmaType::tf32 ? "k8" : "k16";
      const ArrayRef all(words);
      return multiply(std::string("m16n8") + k, types, all.take_front(4), all.slice(4, 2),
                      all.take_back(4));
    }
    // Turing's instructions take half of K, and those of bytes also half of the rows.
    IrValues sums(words.end() - 4, words.end());
    for (const size_t k : {0U, 1U}) {
      if (!has_bytes) {
        sums = multiply("m16n8k8", types, {words[2 * k], words[2 * k + 1]}, words[4 + k], sums);
        continue;
      }
      for (const size_t row : {0U, 1U}) {
        llvm::copy(multiply("m8n8k16", types, words[2 * k + row], words[4 + k],
                            {sums[2 * row], sums[2 * row + 1]}),
                   &sums[2 * row]);
      }
    }
    return sums;
  }

  // It is one piece of text, so that nothing comes between the fence and the wgmmas.
  IrValues emit(MmaAsyncOp op) {
    const TileAddresses right = addresses(op.getRight());
    std::optional<TileAddresses> left;
    if (op.getLeftTile()) left.emplace(addresses(op.getLeftTile()));
    const Type element = right.type.getElement();
    const unsigned k = 32 / right.type.element_bytes();
    const std::string instruction =
        llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} ",
                      right.type.getColumns(), k, name_in_ptx(op.getFragment().getElement()),
                      element.isF32() ? "tf32" : name_in_ptx(element));
    // The signs of the operands, and which of them are stored across K.
    std::string options = element.isInteger() ? "" : ", 1, 1";
    if (k == 16 && left) options += left->type.is_transposed() ? ", 1" : ", 0";
    if (k == 16) options += right.type.is_transposed() ? ", 0" : ", 1";

    Assembly ptx(ir_, get(op.getAccumulator()));
    std::string text = "wgmma.fence.sync.aligned;";
    for (unsigned step = 0; step < right.type.getRows() / k; ++step) {
      text += "\n\t" + instruction + ptx.results() + ", ";
      text += left ? ptx.name(left->descriptor(left->type.is_transposed(), step))
                   : ptx.list(get(op.getLeftWords().slice(size_t{4} * step, 4)));
      text += ", " + ptx.name(right.descriptor(!right.type.is_transposed(), step));
      text += ", " + (step == 0 ? ptx.name(get(op.getAdds())) : "1") + options + ';';
    }
    return ptx.emit(text + "\n\twgmma.commit_group.sync.aligned;", wgmma_note(ir_.getContext()));
  }

  // ptxas lifts a wait above the arithmetic that is meant to overlap the matmul, but not above a
  // loop. It cannot know that this one is never entered.
  IrValues emit(MmaWaitOp op) {
    if (follows_arithmetic(op)) {
      run("{ .reg .pred never; .reg .b32 bytes; mov.u32 bytes, %dynamic_smem_size; "
          "setp.lt.s32 never, bytes, 0; @!never bra.uni done; "
          "again: nanosleep.u32 1; bra.uni again; done: }");
    }
    return Assembly(ir_, get(op.getAccumulator()))
        .emit(llvm::formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()),
              wgmma_wait_note(ir_.getContext(), op.getPending()));
  }

  IrValues emit(MbarrierInitOp op) {
    for (unsigned i = 0; i < op.getCount(); ++i) {
      run(llvm::formatv("mbarrier.init.shared::cta.b64 [$0], {0};", op.getArrivals()),
          plus(get(op.getBarrier()), 8 * i));
    }
    return run("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;");
  }

  IrValues emit(MbarrierArriveOp op) {
    if (!op.getCube()) return run("mbarrier.arrive.shared::cta.b64 _, [$0];", get(op.getBarrier()));
    return run("{ .reg .b32 there; mapa.shared::cluster.u32 there, $0, $1; "
               "mbarrier.arrive.shared::cluster.b64 _, [there]; }",
               get(op->getOperands()));
  }

  IrValues emit(MbarrierExpectOp op) {
    return run("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [$0], $1;", get(op->getOperands()));
  }

  IrValues emit(MbarrierCompleteOp op) {
    return run("fence.acq_rel.cta; mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [$0], $1;",
               get(op->getOperands()));
  }

  IrValues emit(MbarrierWaitOp op) {
    return run("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], "
               "$1; @!ended bra again; }",
               {get(op.getBarrier()), ir_.CreateAnd(get(op.getPhase()), 1)});
  }

  IrValues emit(TensorLoadOp op) {
    copy_panels(op, [&](Assembly& ptx, const std::string& panel, const std::string& place) {
      const bool is_im2col = op.getCorner().size() == 6;
      std::string text = llvm::formatv(
          "{0}.global{1}.mbarrier::complete_tx::bytes{2} {3}, {4}, [{5}]",
          op.getCubes() ? "shared::cluster" : own_shared_, is_im2col ? ".im2col" : "",
          op.getCubes() ? ".multicast::cluster" : "", panel, place, ptx.name(get(op.getBarrier())));
      const auto offset = [&](unsigned i) {
        return ir_.CreateTrunc(get(op.getCorner()[i]), ir_.getInt16Ty());
      };
      if (is_im2col) text += ", " + ptx.list({offset(5), offset(4)});
      if (!op.getCubes()) return text;
      const unsigned cluster = cubes_in_cluster(op->getParentOfType<KernelOp>());
      IrValue cubes = ir_.CreateAnd(get(op.getCubes()), llvm::maskTrailingOnes<uint32_t>(cluster));
      return text + ", " + ptx.name(ir_.CreateTrunc(cubes, ir_.getInt16Ty()));
    });
    return {};
  }

  IrValues emit(TensorStoreOp op) {
    copy_panels(op, [](Assembly& /*ptx*/, const std::string& panel, const std::string& place) {
      return "global.shared::cta.bulk_group " + place + ", " + panel;
    });
    return run("cp.async.bulk.commit_group;");
  }

  IrValues emit(BulkLoadOp op) {
    return copy_bulk(op, own_shared_ + ".global.mbarrier::complete_tx::bytes [$1], [$0], $2, [$3]",
                     get(op.getBarrier()));
  }

  IrValues emit(BulkStoreOp op) {
    copy_bulk(op, "global.shared::cta.bulk_group [$0], [$1], $2", {});
    return run("cp.async.bulk.commit_group;");
  }

  // A kernel may read or write a slice again, so it waits until those stores have landed.
  IrValues emit(CopyWaitOp op) {
    const bool stores_slices = contains<BulkStoreOp>(op->getParentOfType<KernelOp>());
    return run(llvm::formatv(stores_slices
                                 ? "cp.async.bulk.wait_group {0}; fence.proxy.async.global;"
                                 : "cp.async.bulk.wait_group.read {0};",
                             op.getPending()));
  }

  IrValues emit(LoadCommitOp /*op*/) { return run("cp.async.commit_group;"); }

  IrValues emit(LoadWaitOp op) {
    return run(llvm::formatv("cp.async.wait_group {0};", op.getPending()));
  }

  IrValues emit(ProxyFenceOp op) {
    if (op.is_idle() || !units_access_shared(op->getParentOfType<KernelOp>())) return {};
    return run("fence.proxy.async.shared::cta;");
  }

  IrValues emit(PlanePosOp /*op*/) {
    Assembly ptx(ir_, 1);
    return ptx.emit("shfl.sync.idx.b32 $0, " +
                    ptx.name(ir_.CreateLShr(unit_pos(), llvm::Log2_32(warp_units))) +
                    ", 0, 31, -1;");
  }

  IrValues emit(RoleOp op) {
    const auto registers = op.getRegisters();
    if (!registers) return {};
    const bool grows = *registers > op->getParentOfType<KernelOp>().starting_registers();
    return run(
        llvm::formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", grows ? "inc" : "dec", *registers));
  }

  IrValues emit(RoleBarrierOp op) {
    return run(
        llvm::formatv("barrier.sync {0}, {1};", op.getNumber(), op.getPlanes() * warp_units));
  }

  IrValues emit(ClusterBarrierOp /*op*/) {
    return run("barrier.cluster.arrive; barrier.cluster.wait;");
  }

private:
  [[nodiscard]] IrValue get(Value value) const { return values_.at(value); }
  [[nodiscard]] IrValues get(mlir::OperandRange values) const {
    return llvm::map_to_vector<4>(values, [&](Value value) { return get(value); });
  }
  [[nodiscard]] TileAddresses addresses(Value tile) const {
    return {ir_, tile.getDefiningOp<TileOp>(), values_};
  }
  IrValue plus(IrValue value, unsigned more) { return ir_.CreateAdd(value, ir_.getInt32(more)); }
  IrValue unit_pos() { return ir_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {}); }

  IrValues run(const std::string& text, ArrayRef<IrValue> operands = {}) {
    Assembly ptx(ir_);
    ptx.list(operands);
    return ptx.emit(text);
  }

  /// `ldmatrix` and `stmatrix` move each word to or from a block of 8 rows x 16 bytes, and each
  /// unit names one row. Calls `move(the instruction's name after ld or st, its blocks, the
  /// address)`.
  template <class Op, class Move>
  void for_each_move(Op op, Move move) {
    const TileAddresses tile = addresses(op.getTile());
    const FragmentType fragment = op.getFragment();
    const bool is_left = fragment.getUse() == FragmentUse::left;
    const bool transposes = is_left == tile.type.is_transposed();
    const unsigned lines = is_left ? fragment.getRows() : fragment.getColumns();
    const unsigned blocks = lines % 16 == 0 ? 4 : 2;
    const unsigned step = 4 * blocks;
    const std::string form = llvm::formatv("matrix.sync.aligned.m8n8.x{0}{1}.shared.b16", blocks,
                                           transposes ? ".trans" : "");

    IrValue unit = unit_pos();
    IrValue block = ir_.CreateAnd(ir_.CreateLShr(unit, 3), blocks - 1);
    IrValue along_lines = ir_.CreateAnd(block, 1);
    IrValue along_k = ir_.CreateLShr(block, 1);
    if (!is_left) std::swap(along_lines, along_k);
    IrValue row = ir_.CreateShl(transposes ? along_k : along_lines, 3);
    row = ir_.CreateAdd(ir_.CreateAnd(unit, 7), row);
    IrValue byte = ir_.CreateShl(transposes ? along_lines : along_k, 4);

    for (unsigned number = 0; number < fragment.words() / blocks; ++number) {
      const unsigned line = number % (lines / step) * step;
      const unsigned atom = number / (lines / step);
      IrValue address = tile.at(row, plus(byte, transposes ? 2 * line : 32 * atom));
      move(form, blocks,
           plus(address, (transposes ? 16 * atom : line) * tile.type.getPanelBytes()));
    }
  }

  IrValues multiply(const std::string& shape, StringRef types, ArrayRef<IrValue> left,
                    ArrayRef<IrValue> right, ArrayRef<IrValue> sums) {
    std::string text = "mma.sync.aligned." + shape + ".row.col." + types.str();
    std::string constraints;
    IrValues operands;
    size_t number = 0;
    for (const ArrayRef<IrValue> list : {sums, left, right, sums}) {
      const bool is_result = number == 0;
      text += is_result ? " {" : ", {";
      for (size_t i = 0; i < list.size(); ++i) {
        text += (i == 0 ? "$" : ", $") + std::to_string(number++);
        constraints += is_result ? ",=r" : ",r";
      }
      text += '}';
      if (!is_result) operands.append(list.begin(), list.end());
    }
    return emit_assembly(ir_, text + ';', constraints.substr(1),
                         SmallVector<llvm::Type*>(sums.size(), ir_.getInt32Ty()), operands);
  }

  /// The instruction that sm_80 has takes 8 rows and a K of 4.
  IrValues multiply_f64(ArrayRef<IrValue> words) {
    llvm::Type* real = ir_.getDoubleTy();
    llvm::Type* halves = llvm::FixedVectorType::get(ir_.getInt32Ty(), 2);
    const auto number = [&](size_t i) {
      IrValue low = ir_.CreateInsertElement(halves, words[2 * i], uint64_t{0});
      return ir_.CreateBitCast(ir_.CreateInsertElement(low, words[2 * i + 1], 1), real);
    };
    IrValues sums{number(6), number(7), number(8), number(9)};
    if (has_wide_f64_) {
      const IrValues all = llvm::map_to_vector(llvm::seq<size_t>(10), number);
      sums = emit_assembly(ir_,
                           "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {$0, $1, $2, $3}, "
                           "{$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
                           "=d,=d,=d,=d,d,d,d,d,d,d,d,d,d,d", {real, real, real, real}, all);
    } else {
      for (const size_t i : {0U, 1U, 2U, 3U}) {
        const size_t row = i / 2;
        const size_t k = i % 2;
        llvm::copy(
            emit_assembly(
                ir_,
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$2}, {$3}, {$4, $5};",
                "=d,=d,d,d,d,d", {real, real},
                {number(2 * k + row), number(4 + k), sums[2 * row], sums[2 * row + 1]}),
            sums.begin() + 2 * row);
      }
    }
    IrValues results;
    for (IrValue sum : sums) {
      for (const uint64_t half : {0U, 1U})
        results.push_back(ir_.CreateExtractElement(ir_.CreateBitCast(sum, halves), half));
    }
    return results;
  }

  /// `$0` is the address in the buffer, `$1` the one in shared memory, and `$2` the bytes.
  template <class Op>
  IrValues copy_bulk(Op op, const std::string& instruction, ArrayRef<IrValue> more) {
    const auto address = [&](Value memory, Value offset) {
      IrValue start = ir_.CreatePtrToInt(get(memory), ir_.getInt64Ty());
      return ir_.CreateAdd(ir_.CreateTrunc(start, get(offset)->getType()), get(offset));
    };
    IrValues operands{address(op.getBuffer(), op.getBufferOffset()),
                      address(op.getShared(), op.getSharedOffset()), get(op.getBytes())};
    operands.append(more.begin(), more.end());
    // What units have done to a buffer precedes TMA only by a fence.
    if (!op->template getParentOfType<KernelOp>().getDisjoint() || is_written(op.getBuffer()))
      run("fence.proxy.async.global;");
    return run("{ .reg .pred some; setp.ne.u32 some, $2, 0; @some cp.async.bulk." + instruction +
                   "; }",
               operands);
  }

  /// TMA moves one panel at a time. `rest` gives the end of the instruction, from the panel's
  /// address and its place in the tensor.
  template <class Op, class Rest>
  void copy_panels(Op op, Rest rest) {
    const TileAddresses tile = addresses(op.getTile());
    IrValues inner_first = get(op.getCorner());
    if (inner_first.size() == 6) inner_first.truncate(4);
    std::ranges::reverse(inner_first);
    for (unsigned byte = 0; byte < tile.type.row_bytes(); byte += tile.type.getPanelBytes()) {
      Assembly ptx(ir_);
      const std::string panel = '[' + ptx.name(tile.at(byte)) + ']';
      std::string place = '[' + ptx.name(get(op.getMap())) + ", ";
      place += ptx.list(inner_first) + ']';
      ptx.emit(llvm::formatv("cp.async.bulk.tensor.{0}d.{1};", inner_first.size(),
                             rest(ptx, panel, place)));
      inner_first[0] = plus(inner_first[0], tile.type.getPanelBytes() / tile.type.element_bytes());
    }
  }

  llvm::IRBuilder<>& ir_;
  const llvm::DenseMap<Value, IrValue>& values_;
  bool is_turing_;
  bool has_wide_f64_;
  /// Where a bulk copy to the cube's own memory goes. Hopper's PTX has only the cluster's form, for
  /// which sm_120 calls into the driver.
  std::string own_shared_;
};

} // namespace

IrValues emit_tile_operation(llvm::IRBuilder<>& ir, Operation* op,
                             const llvm::DenseMap<Value, IrValue>& values,
                             const TargetInfo& target) {
  TileEmitter emitter(ir, values, target);
  return llvm::TypeSwitch<Operation*, IrValues>(op)
      .Case<LoadMatrixOp, StoreMatrixOp, MmaOp, MmaAsyncOp, MmaWaitOp, MbarrierInitOp,
            MbarrierArriveOp, MbarrierExpectOp, MbarrierCompleteOp, MbarrierWaitOp, TensorLoadOp,
            TensorStoreOp, BulkLoadOp, BulkStoreOp, CopyWaitOp, ProxyFenceOp, LoadCommitOp,
            LoadWaitOp, PlanePosOp, RoleOp, RoleBarrierOp, ClusterBarrierOp>(
          [&](auto known) { return emitter.emit(known); });
}

} // namespace cube::ir
