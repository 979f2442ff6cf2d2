// The memory of one load is the matrix, and then for each unit its number of elements and those.

#include "codegen/spirv/layout_probe.hpp"
#include "codegen/spirv/binary.hpp"
#include "codegen/spirv/matrices.hpp"

namespace cube::ir {
namespace {

using spirv::StorageClass;

constexpr unsigned most_elements = 127;
constexpr unsigned unit_words = most_elements + 1;

unsigned matrix_words(const CooperativeMma& mma, MatrixUse use) {
  return mma.shape(use).row * mma.shape(use).column * mma.element_bytes(use) / 4;
}

class ProbeWriter {
public:
  ProbeWriter(mlir::MLIRContext& context, StringRef entry)
      : out(mlir::UnknownLoc::get(&context), entry), word_(out.getI32Type()) {
    const Type wide = out.getI64Type();
    const Type block = spirv::StructType::get(ArrayRef(wide), {0U});
    memory_ = out.load(
        out.element(out.global("arguments", block, StorageClass::PushConstant), wide, out.word(0)));
    unit_ = out.input("SubgroupLocalInvocationId", word_);
  }

  void probe(const CooperativeMma& mma, MatrixUse use, size_t first) {
    const auto type = matrix_type(out, mma, use);
    const Value stride = out.word(matrix_words(mma, use) / mma.shape(use).row);
    const Value matrix = out.variable(type);
    out.store(matrix, out.op("KHR.CooperativeMatrixLoad", type, {pointer(out.word(first)), stride},
                             {out.attribute<spirv::CooperativeMatrixLayoutKHRAttr>(
                                  "matrix_layout", spirv::CooperativeMatrixLayoutKHR::RowMajor),
                              aligned("memory_operand"),
                              {"alignment", out.getI32IntegerAttr(16)}}));
    const Value length = out.op("KHR.CooperativeMatrixLength", word_, {},
                                {{"cooperative_matrix_type", mlir::TypeAttr::get(type)}});
    const Value own = add(out.op("IMul", word_, {unit_, out.word(unit_words)}),
                          out.word(first + matrix_words(mma, use)));
    write(own, length);
    const Value end = out.op("GL.UMin", word_, {length, out.word(most_elements)});
    const Value counter = out.variable(word_);
    out.store(counter, out.word(0));
    out.repeat([&] {
      const Value i = out.load(counter);
      const Value next = add(i, out.word(1));
      write(add(own, next), as_word(out.load(out.element(matrix, type.getElementType(), i))));
      out.store(counter, next);
      return out.op("ULessThan", out.getI1Type(), {next, end});
    });
  }

  SpirvWriter out;

private:
  Value add(Value a, Value b) { return out.op("IAdd", a.getType(), {a, b}); }
  mlir::NamedAttribute aligned(StringRef name) {
    return out.attribute<spirv::MemoryAccessAttr>(name, spirv::MemoryAccess::Aligned);
  }

  Value pointer(Value word) {
    const Value bytes = out.op("IMul", word_, {word, out.word(4)});
    return out.op("ConvertUToPtr",
                  spirv::PointerType::get(word_, StorageClass::PhysicalStorageBuffer),
                  add(memory_, out.op("UConvert", memory_.getType(), bytes)));
  }
  void write(Value word, Value value) {
    out.store(pointer(word), value,
              {aligned("memory_access"), {"alignment", out.getI32IntegerAttr(4)}});
  }

  Value as_word(Value element) {
    const unsigned lanes = 32 / lane_bits(element.getType());
    if (lanes > 1)
      element = out.op("CompositeConstruct", with_width(element.getType(), lanes),
                       Values(lanes, element));
    return element.getType() == word_ ? element : out.op("Bitcast", word_, element);
  }

  Type word_;
  Value memory_;
  Value unit_;
};

} // namespace

template <class Visit>
size_t LayoutProbe::for_each_load(Visit visit) const {
  size_t words = 0;
  for (size_t shape = 0; shape < shapes_.size(); ++shape) {
    for (const MatrixUse use : matrix_uses) {
      for (const auto axis : {&Position::row, &Position::column}) {
        visit(shape, use, axis, words);
        words = llvm::alignTo(words + matrix_words(shapes_[shape], use), 64) +
                size_t{plane_dim_} * unit_words;
      }
    }
  }
  return words;
}

Binary LayoutProbe::kernel() const {
  Binary binary;
  binary.entry = "layout_probe";
  binary.arguments = {{0, 8}};
  binary.uses_planes = true;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ProbeWriter writer(context, binary.entry);
  for_each_load([&](size_t shape, MatrixUse use, auto /*axis*/, size_t first) {
    writer.probe(shapes_[shape], use, first);
  });
  writer.out.need(spirv::Capability::GroupNonUniform);
  writer.out.execution_mode(spirv::ExecutionMode::LocalSize,
                            {static_cast<int32_t>(plane_dim_), 1, 1});
  binary.bytes = serialize_spirv(writer.out.finish());
  return binary;
}

// A coordinate is an element's low six bits. A high bit keeps floats from being subnormal.
std::vector<uint32_t> LayoutProbe::memory() const {
  std::vector<uint32_t> words(for_each_load([](auto... /*load*/) {}));
  for_each_load([&](size_t shape, MatrixUse use, auto axis, size_t first) {
    const unsigned bytes = shapes_[shape].element_bytes(use);
    const Position all = shapes_[shape].shape(use);
    for (unsigned i = 0; i < all.row * all.column; ++i) {
      const uint32_t bits = Position{i / all.column, i % all.column}.*axis | 1U << (8 * bytes - 2);
      words[first + i * bytes / 4] |= bits << (i * bytes % 4 * 8);
    }
  });
  return words;
}

std::vector<CooperativeMma> LayoutProbe::read(std::span<const uint32_t> memory) const {
  std::vector<CooperativeMma> mmas = shapes_;
  for_each_load([&](size_t shape, MatrixUse use, auto axis, size_t first) {
    const auto units = memory.subspan(first + matrix_words(shapes_[shape], use));
    const size_t length = units[0] <= most_elements ? units[0] : 0;
    std::vector<Position>& layout = mmas[shape].layouts.at(static_cast<size_t>(use));
    layout.resize(length * plane_dim_);
    for (size_t n = 0; n < layout.size(); ++n)
      layout[n].*axis = units[n / length * unit_words + 1 + n % length] % 64;
  });
  std::erase_if(mmas, [&](const CooperativeMma& mma) { return !mma.has_layouts(plane_dim_); });
  return mmas;
}

} // namespace cube::ir
