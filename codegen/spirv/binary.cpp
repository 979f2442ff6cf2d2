#include "codegen/spirv/binary.hpp"

#include <cube/ir/error.hpp>

#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Target/SPIRV/Serialization.h>
#include <spirv-tools/libspirv.hpp>

namespace cube::ir {
namespace {

std::vector<uint32_t> words_of(StringRef bytes) {
  std::vector<uint32_t> words(bytes.size() / sizeof(uint32_t));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

} // namespace

void load_spirv_dialect(mlir::MLIRContext& context) {
  context.loadDialect<mlir::spirv::SPIRVDialect>();
}

std::string serialize_spirv(Operation* module) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(
      module->getContext(), [&](mlir::Diagnostic& report) { problem += report.str(); });
  SmallVector<uint32_t> words;
  if (failed(mlir::spirv::serialize(llvm::cast<mlir::spirv::ModuleOp>(module), words)))
    throw InternalError("SPIR-V: " + problem);

  // An instruction's first word has its length above its opcode.
  constexpr size_t header_words = 5;
  constexpr auto stand_in = static_cast<uint32_t>(mlir::spirv::Opcode::OpAtomicIDecrement);
  constexpr uint32_t atomic_load = 227;
  for (size_t at = header_words; at < words.size(); at += words[at] >> 16U) {
    if ((words[at] & 0xFFFFU) == stand_in) words[at] ^= stand_in ^ atomic_load;
  }
  std::string bytes(words.size_in_bytes(), '\0');
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return bytes;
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
