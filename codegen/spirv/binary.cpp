#include "codegen/spirv/binary.hpp"
#include "codegen/listing.hpp"

#include <cube/ir/error.hpp>

#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Target/SPIRV/Serialization.h>
#include <spirv-tools/libspirv.hpp>

namespace cube::ir {
namespace {

constexpr size_t header_words = 5;

std::string bytes_of(ArrayRef<uint32_t> words) {
  std::string bytes(words.size() * sizeof(uint32_t), '\0');
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return bytes;
}

std::vector<uint32_t> words_of(StringRef bytes) {
  std::vector<uint32_t> words(bytes.size() / sizeof(uint32_t));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

/// Calls `visit(opcode, index)` for each instruction.
template <class Visit>
void each_instruction(ArrayRef<uint32_t> words, Visit visit) {
  // An instruction's first word has its length above its opcode.
  for (size_t at = header_words; at < words.size(); at += words[at] >> 16U)
    visit(static_cast<mlir::spirv::Opcode>(words[at] & 0xFFFFU), at);
}

/// The serializer gives all lines one file. This puts each one's own in its column, as a number.
std::vector<std::string> number_files(Operation* module) {
  std::vector<std::string> files;
  module->walk([&](Operation* op) {
    const SourceLine line = source_of(op->getLoc());
    if (line.number == 0) return op->setLoc(mlir::UnknownLoc::get(op->getContext()));
    if (!llvm::is_contained(files, line.file)) files.push_back(line.file);
    const auto number = static_cast<unsigned>(llvm::find(files, line.file) - files.begin());
    op->setLoc(mlir::FileLineColLoc::get(op->getContext(), line.file, line.number, number));
  });
  return files;
}

/// An instruction whose last operand is a string.
std::vector<uint32_t> with_string(mlir::spirv::Opcode opcode, ArrayRef<uint32_t> operands,
                                  StringRef text) {
  std::vector<uint32_t> words(2 + operands.size() + text.size() / sizeof(uint32_t));
  words[0] = static_cast<uint32_t>(words.size() << 16U) | static_cast<uint32_t>(opcode);
  llvm::copy(operands, words.begin() + 1);
  std::memcpy(&words[1 + operands.size()], text.data(), text.size());
  return words;
}

void name_files(SmallVector<uint32_t>& words, ArrayRef<std::string> files) {
  using mlir::spirv::Opcode;
  constexpr size_t next_id = 3;
  const uint32_t first_id = words[next_id];
  size_t strings = 0;
  each_instruction(words, [&](Opcode opcode, size_t at) {
    if (opcode == Opcode::OpString) strings = at;
    if (opcode == Opcode::OpLine) words[at + 1] = first_id + std::exchange(words[at + 3], 0);
  });
  for (const std::string& file : files) {
    const auto string = with_string(Opcode::OpString, words[next_id]++, file);
    words.insert(words.begin() + strings, string.begin(), string.end());
  }
}

/// The serializer insists on this extension for lines, which do not use it.
void drop_debug_extension(SmallVector<uint32_t>& words) {
  size_t found = 0;
  each_instruction(words, [&](mlir::spirv::Opcode opcode, size_t at) {
    if (opcode != mlir::spirv::Opcode::OpExtension) return;
    const void* name = &words[at + 1];
    if (StringRef(static_cast<const char*>(name)) == "SPV_KHR_non_semantic_info") found = at;
  });
  if (found != 0) words.erase(&words[found], &words[found + (words[found] >> 16U)]);
}

/// Turns each GLSL `Fma` with `NoContraction` into `OpFmaKHR`, which the dialect lacks.
void use_fma_instruction(SmallVector<uint32_t>& words) {
  using mlir::spirv::Opcode;
  constexpr uint32_t glsl_fma = 50;
  constexpr uint32_t fma_khr = 4427;
  constexpr uint32_t fma_capability = 6030;
  const SmallVector<uint32_t> old = words;
  words.truncate(header_words);
  llvm::DenseSet<uint32_t> strict;
  each_instruction(old, [&](Opcode opcode, size_t at) {
    const auto x = ArrayRef(old).slice(at, old[at] >> 16U);
    if (opcode == Opcode::OpDecorate &&
        x[2] == static_cast<uint32_t>(mlir::spirv::Decoration::NoContraction))
      strict.insert(x[1]);
    if (opcode == Opcode::OpExtInst && x[4] == glsl_fma && strict.contains(x[2]))
      words.insert(words.end(), {6U << 16U | fma_khr, x[1], x[2], x[5], x[6], x[7]});
    else
      llvm::append_range(words, x);
  });
  if (words.size() == old.size()) return;

  std::vector declared{2U << 16U | static_cast<uint32_t>(Opcode::OpCapability), fma_capability};
  llvm::append_range(declared, with_string(Opcode::OpExtension, {}, "SPV_KHR_fma"));
  // Extensions come right after the capabilities.
  auto* place = words.begin() + header_words;
  while (*place == declared[0]) place += 2;
  words.insert(place, declared.begin(), declared.end());
}

} // namespace

void load_spirv_dialect(mlir::MLIRContext& context) {
  context.loadDialect<mlir::spirv::SPIRVDialect>();
}

std::string serialize_spirv(Operation* module, bool has_lines, bool has_fma) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(
      module->getContext(), [&](mlir::Diagnostic& report) { problem += report.str(); });
  SmallVector<uint32_t> words;
  const auto files = has_lines ? number_files(module) : std::vector<std::string>();
  mlir::spirv::SerializationOptions options;
  options.emitDebugInfo = !files.empty();
  if (failed(mlir::spirv::serialize(llvm::cast<mlir::spirv::ModuleOp>(module), words, options)))
    throw InternalError("SPIR-V: " + problem);
  name_files(words, files);
  drop_debug_extension(words);
  if (has_fma) use_fma_instruction(words);

  constexpr auto stand_in = mlir::spirv::Opcode::OpAtomicIDecrement;
  constexpr uint32_t atomic_load = 227;
  each_instruction(words, [&](mlir::spirv::Opcode opcode, size_t at) {
    if (opcode == stand_in) words[at] ^= static_cast<uint32_t>(stand_in) ^ atomic_load;
  });
  return bytes_of(words);
}

void validate_spirv(StringRef bytes) {
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_2);
  std::string problem;
  tools.SetMessageConsumer([&](spv_message_level_t /*level*/, const char* /*source*/,
                               const spv_position_t& /*position*/,
                               const char* message) { problem += message; });
  if (!tools.Validate(words_of(bytes))) throw InternalError("invalid SPIR-V: " + problem);
}

std::string disassemble_spirv(StringRef bytes) {
  std::string text;
  spvtools::SpirvTools(SPV_ENV_VULKAN_1_2)
      .Disassemble(words_of(bytes), &text,
                   uint32_t{SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES} |
                       uint32_t{SPV_BINARY_TO_TEXT_OPTION_INDENT});
  return text;
}

} // namespace cube::ir
