// `mma` with AMX, AVX-512 BF16, VNNI, or the plain products of AVX2 and AVX-512.
//
// All of them multiply words that hold one, two or four numbers of K. So both operands are first
// packed into row-major matrices of such words, eight words at a time: that is what neighbouring
// units hold of one row.

#include "codegen/host/mma.hpp"
#include "codegen/llvm/effects.hpp"

#include <llvm/IR/IntrinsicsX86.h>

#include <numeric>

namespace cube::ir {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned group = 8;
constexpr unsigned word_bytes = 4;
/// The rows of an AMX tile, and the words in each.
constexpr unsigned tile_side = 16;

/// What a packed word holds.
enum class Word : uint8_t { f32, two_bf16, two_i16, four_bytes };

unsigned numbers_in(Word word) {
  if (word == Word::f32) return 1;
  return word == Word::four_bytes ? 4 : 2;
}

class Product {
public:
  Product(llvm::IRBuilder<>& ir, const TargetInfo& target, ArrayMmaOp op, ArrayRef<IrValue> memory)
      : ir_(ir), target_(target), type_(op.getType()), lanes_(target.features.plane_dim),
        rows_(op.getRows()), columns_(op.getColumns()), depth_(op.getDepth()),
        width_(static_cast<unsigned>(llvm::alignTo(columns_, lanes_))), fragments_(memory),
        left_{memory[3], depth_}, right_{at(left_, number(rows_), number(0)), width_},
        product_{at(right_, number(depth_), number(0)), width_} {}

  void emit() {
    const auto plainly = [&] {
      const Word word = has_floats() ? Word::f32 : Word::two_i16;
      pack(word);
      multiply_in_registers(word);
      return IrValues();
    };
    const bool is_bf16 = type_ == MmaType::bf16;
    if (target_.has_amx && type_ != MmaType::f16) {
      const Word word = is_bf16 ? Word::two_bf16 : Word::four_bytes;
      IrValue is_exact = pack(word);
      IrValue is_granted =
          ir_.CreateCall(module().getOrInsertFunction(amx_request, ir_.getInt1Ty()));
      const auto in_tiles = [&] {
        multiply_in_tiles(word);
        return IrValues();
      };
      emit_likely(ir_, ir_.CreateAnd(is_exact, is_granted), in_tiles, plainly);
    } else if (target_.has_bf16_dot && is_bf16) {
      const auto in_pairs = [&] {
        multiply_in_registers(Word::two_bf16);
        return IrValues();
      };
      emit_likely(ir_, pack(Word::two_bf16), in_pairs, plainly);
    } else {
      plainly();
    }
    add_to_sums();
  }

private:
  /// Row-major words.
  struct Packed {
    IrValue start;
    unsigned stride;
  };

  [[nodiscard]] bool has_floats() const { return type_ == MmaType::f16 || type_ == MmaType::bf16; }
  llvm::Module& module() { return *ir_.GetInsertBlock()->getModule(); }
  IrValue number(uint64_t value) { return ir_.getInt64(value); }
  IrValue times(IrValue x, uint64_t factor, uint64_t plus = 0) {
    return ir_.CreateAdd(ir_.CreateMul(x, number(factor)), number(plus));
  }
  static llvm::Type* vector(llvm::Type* element, unsigned lanes) {
    return llvm::FixedVectorType::get(element, lanes);
  }
  llvm::Type* sums_type(unsigned lanes) {
    return vector(has_floats() ? ir_.getFloatTy() : ir_.getInt32Ty(), lanes);
  }
  IrValue load(llvm::Type* type, IrValue address) {
    return ir_.CreateAlignedLoad(type, address, llvm::Align(word_bytes));
  }
  void store(IrValue value, IrValue address) {
    ir_.CreateAlignedStore(value, address, llvm::Align(word_bytes));
  }
  void each(unsigned down, unsigned across, llvm::function_ref<void(IrValue, IrValue)> body) {
    emit_count(ir_, number(0), number(down), [&](IrValue y) {
      emit_count(ir_, number(0), number(across), [&](IrValue x) { body(y, x); });
    });
  }

  IrValue at(const Packed& matrix, IrValue row, IrValue column) {
    return ir_.CreateGEP(ir_.getInt32Ty(), matrix.start,
                         ir_.CreateAdd(times(row, matrix.stride), column));
  }
  /// The `index`th eight elements of a row of a left operand or an accumulator.
  IrValue in_fragment(IrValue array, unsigned columns, IrValue row, IrValue index) {
    IrValue groups = number(lanes_ / group);
    return at({array, columns / group * lanes_}, ir_.CreateUDiv(row, groups),
              ir_.CreateAdd(times(index, lanes_), times(ir_.CreateURem(row, groups), group)));
  }

  /// Of the elements at `place(0)`, `place(1)` and so on.
  IrValue packed(Word word, bool is_signed, llvm::function_ref<IrValue(unsigned)> place) {
    llvm::Type* words = vector(ir_.getInt32Ty(), group);
    const unsigned bits = 32 / numbers_in(word);
    IrValue all = llvm::Constant::getNullValue(words);
    for (const unsigned i : llvm::seq(numbers_in(word))) {
      IrValue x = ir_.CreateTrunc(load(words, place(i)),
                                  vector(ir_.getIntNTy(has_floats() ? 16 : 8), group));
      if (type_ == MmaType::f16)
        return ir_.CreateFPExt(ir_.CreateBitCast(x, vector(ir_.getHalfTy(), group)),
                               sums_type(group));
      x = ir_.CreateIntCast(x, vector(ir_.getIntNTy(bits), group), is_signed);
      all = ir_.CreateOr(
          all, ir_.CreateShl(ir_.CreateZExt(x, words), word == Word::f32 ? 16 : i * bits));
    }
    return all;
  }

  /// Gives whether the products will be exact. Those of two `bf16` are flushed if they or their
  /// sums are subnormal, which none are unless a factor is under 2^-56.
  IrValue pack(Word word) {
    constexpr unsigned least_bits = (127 - 56) << 7;
    const unsigned count = numbers_in(word);
    llvm::Type* halves = vector(ir_.getInt16Ty(), 2 * group);
    // Each magnitude less one, so that zero is the greatest.
    IrValue least = stack_slot(ir_, halves);
    ir_.CreateStore(llvm::Constant::getAllOnesValue(halves), least);
    const auto put = [&](IrValue words, IrValue address) {
      store(words, address);
      if (word != Word::two_bf16) return;
      IrValue sizes = ir_.CreateAdd(ir_.CreateAnd(ir_.CreateBitCast(words, halves), 0x7FFF),
                                    llvm::Constant::getAllOnesValue(halves));
      ir_.CreateStore(
          ir_.CreateBinaryIntrinsic(Intrinsic::umin, ir_.CreateLoad(halves, least), sizes), least);
    };
    const bool left_signs = type_ == MmaType::s8 || type_ == MmaType::s8_u8;
    const bool right_signs = type_ == MmaType::s8 || type_ == MmaType::u8_s8;
    each(rows_, depth_ / count / group, [&](IrValue row, IrValue run) {
      const auto place = [&](unsigned i) {
        return in_fragment(fragments_[0], depth_, row, times(run, count, i));
      };
      put(packed(word, left_signs, place), at(left_, row, times(run, group)));
    });
    each(depth_ / count, columns_ / group, [&](IrValue index, IrValue run) {
      // The numbers of a word lie eight apart along K.
      IrValue first =
          ir_.CreateAdd(times(ir_.CreateUDiv(index, number(group)), uint64_t{group} * count),
                        ir_.CreateURem(index, number(group)));
      const auto place = [&](unsigned i) {
        return at({fragments_[1], columns_ / group * lanes_}, times(first, 1, uint64_t{group} * i),
                  times(run, lanes_));
      };
      put(packed(word, right_signs, place), at(right_, index, times(run, group)));
    });
    return ir_.CreateICmpUGE(ir_.CreateIntMinReduce(ir_.CreateLoad(halves, least)),
                             ir_.getInt16(least_bits - 1));
  }

  IrValue call(Intrinsic::ID id, IrValues operands) {
    llvm::Function* callee = Intrinsic::getOrInsertDeclaration(&module(), id);
    for (auto [operand, parameter] : llvm::zip_equal(operands, callee->args()))
      operand = ir_.CreateBitCast(operand, parameter.getType());
    return ir_.CreateCall(callee, operands);
  }

  IrValue add_product(Word word, IrValue sum, IrValue a, IrValue b) {
    const bool is_wide = lanes_ == tile_side;
    if (word == Word::f32) return ir_.CreateFMA(a, b, sum);
    if (word == Word::two_bf16) return call(Intrinsic::x86_avx512bf16_dpbf16ps_512, {sum, a, b});
    if (target_.has_vnni)
      return call(is_wide ? Intrinsic::x86_avx512_vpdpwssd_512 : Intrinsic::x86_avx512_vpdpwssd_256,
                  {sum, a, b});
    return ir_.CreateAdd(
        sum,
        call(is_wide ? Intrinsic::x86_avx512_pmaddw_d_512 : Intrinsic::x86_avx2_pmadd_wd, {a, b}));
  }

  /// Half of the registers hold a block of the product.
  void multiply_in_registers(Word word) {
    const unsigned across = std::gcd(width_ / lanes_, 2U);
    const unsigned down = std::min(lanes_ / across, 8U);
    llvm::Type* type = sums_type(lanes_);
    each(rows_ / down, width_ / lanes_ / across, [&](IrValue y, IrValue x) {
      const auto row = [&](unsigned i) { return times(y, down, i / across); };
      const auto column = [&](unsigned i) { return times(times(x, across, i % across), lanes_); };
      IrValues start(size_t{down} * across, llvm::Constant::getNullValue(type));
      start.push_back(number(0));
      const IrValues block = emit_loop(ir_, start, [&](IrValues& sums) {
        IrValue k = sums.back();
        for (const unsigned i : llvm::seq(down * across)) {
          IrValue a =
              ir_.CreateVectorSplat(lanes_, load(type->getScalarType(), at(left_, row(i), k)));
          sums[i] = add_product(word, sums[i], a, load(type, at(right_, k, column(i))));
        }
        sums.back() = times(k, 1, 1);
        return ir_.CreateICmpULT(sums.back(), number(depth_ / numbers_in(word)));
      });
      for (const unsigned i : llvm::seq(down * across))
        store(block[i], at(product_, row(i), column(i)));
    });
  }

  [[nodiscard]] Intrinsic::ID tile_product() const {
    switch (type_) {
    case MmaType::s8: return Intrinsic::x86_tdpbssd;
    case MmaType::u8: return Intrinsic::x86_tdpbuud;
    case MmaType::s8_u8: return Intrinsic::x86_tdpbsud;
    case MmaType::u8_s8: return Intrinsic::x86_tdpbusd;
    default: return Intrinsic::x86_tdpbf16ps;
    }
  }

  /// Up to 2 x 2 of the product are the first tiles, and two of each operand follow.
  static constexpr unsigned left_tiles = 4;
  static constexpr unsigned right_tiles = 6;

  /// A tile of the product has so many `columns`, and one of the left operand so many `words`.
  void configure_tiles(unsigned columns, unsigned words) {
    std::array<uint8_t, 64> bytes{1};
    for (const unsigned tile : llvm::seq(8U)) {
      const bool is_left = tile >= left_tiles && tile < right_tiles;
      bytes.at(16 + 2 * tile) = static_cast<uint8_t>((is_left ? words : columns) * word_bytes);
      bytes.at(48 + tile) = static_cast<uint8_t>(tile >= right_tiles ? words : tile_side);
    }
    llvm::Constant* all = llvm::ConstantDataVector::get(ir_.getContext(), ArrayRef(bytes));
    IrValue slot = stack_slot(ir_, all->getType());
    ir_.CreateStore(all, slot);
    call(Intrinsic::x86_ldtilecfg, {slot});
  }

  void multiply_in_tiles(Word word) {
    const unsigned depth = depth_ / numbers_in(word);
    const unsigned columns = std::gcd(columns_, tile_side);
    const unsigned words = std::gcd(depth, tile_side);
    const unsigned down = std::gcd(rows_ / tile_side, 2U);
    const unsigned across = std::gcd(columns_ / columns, 2U);
    const auto tile = [&](unsigned i) { return ir_.getInt8(static_cast<uint8_t>(i)); };
    const auto move = [&](Intrinsic::ID id, unsigned i, const Packed& matrix, IrValue row,
                          IrValue column) {
      call(id, {tile(i), at(matrix, row, column), number(uint64_t{matrix.stride} * word_bytes)});
    };
    configure_tiles(columns, words);
    each(rows_ / tile_side / down, columns_ / columns / across, [&](IrValue y, IrValue x) {
      const auto row = [&](unsigned i) { return times(times(y, down, i), tile_side); };
      const auto column = [&](unsigned i) { return times(times(x, across, i), columns); };
      for (const unsigned i : llvm::seq(down * across)) call(Intrinsic::x86_tilezero, {tile(i)});
      emit_count(ir_, number(0), number(depth / words), [&](IrValue step) {
        IrValue k = times(step, words);
        for (const unsigned i : llvm::seq(down))
          move(Intrinsic::x86_tileloadd64, left_tiles + i, left_, row(i), k);
        for (const unsigned i : llvm::seq(across))
          move(Intrinsic::x86_tileloadd64, right_tiles + i, right_, k, column(i));
        for (const unsigned i : llvm::seq(down * across))
          call(tile_product(),
               {tile(i), tile(left_tiles + i / across), tile(right_tiles + i % across)});
      });
      for (const unsigned i : llvm::seq(down * across))
        move(Intrinsic::x86_tilestored64, i, product_, row(i / across), column(i % across));
    });
    call(Intrinsic::x86_tilerelease, {});
  }

  void add_to_sums() {
    each(rows_, columns_ / group, [&](IrValue row, IrValue run) {
      IrValue place = in_fragment(fragments_[2], columns_, row, run);
      IrValue sums = load(sums_type(group), place);
      IrValue more = load(sums_type(group), at(product_, row, times(run, group)));
      store(has_floats() ? ir_.CreateFAdd(sums, more) : ir_.CreateAdd(sums, more), place);
    });
  }

  llvm::IRBuilder<>& ir_;
  const TargetInfo& target_;
  MmaType type_;
  unsigned lanes_;
  unsigned rows_;
  unsigned columns_;
  unsigned depth_;
  /// The columns in whole registers. What is computed for the others is not used.
  unsigned width_;
  ArrayRef<IrValue> fragments_;
  Packed left_;
  Packed right_;
  Packed product_;
};

} // namespace

uint64_t mma_scratch_bytes(ArrayMmaOp op) {
  const uint64_t rows = op.getRows();
  const uint64_t width = llvm::alignTo(op.getColumns(), tile_side);
  return (rows * op.getDepth() + (op.getDepth() + rows) * width) * word_bytes;
}

void emit_mma(llvm::IRBuilder<>& ir, const TargetInfo& target, ArrayMmaOp op,
              ArrayRef<IrValue> memory) {
  const llvm::Function* caller = ir.GetInsertBlock()->getParent();
  const std::string name = llvm::formatv("mma_{0}_{1}x{2}x{3}", stringifyEnum(op.getType()),
                                         op.getRows(), op.getColumns(), op.getDepth());
  llvm::Function* function = ir.GetInsertBlock()->getModule()->getFunction(name);
  if (function == nullptr) {
    function = define_function(ir, memory, {}, [&](const IrValues& given) {
      Product(ir, target, op, given).emit();
      return IrValues();
    });
    function->setName(name);
    function->addFnAttrs(llvm::AttrBuilder(ir.getContext(), caller->getAttributes().getFnAttrs()));
  }
  emit_call(ir, function, memory);
}

} // namespace cube::ir
