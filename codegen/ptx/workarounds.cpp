#include "codegen/ptx/workarounds.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/Regex.h>

namespace cube::ir {
namespace {

using llvm::StringRef;

/// By LLVM's names for registers; 0 for a literal.
unsigned bits_in(StringRef operand) {
  if (operand.starts_with("%rs")) return 16;
  if (operand.starts_with("%rd")) return 64;
  return operand.starts_with("%r") ? 32 : 0;
}

std::string cut_narrow_store(StringRef line) {
  static const llvm::Regex store(
      "^\t(st\\.[^ ]*\\.b(8|16|32)[ \t]+\\[[^]]*\\], \\{?)([^};]*)(\\}?;)$");
  llvm::SmallVector<StringRef, 5> parts;
  if (!line.starts_with("\tst.") || !store.match(line, &parts)) return line.str();
  unsigned stored = 0;
  llvm::to_integer(parts[2], stored);

  const unsigned held = std::max(stored, 16U);
  std::string cuts;
  llvm::SmallVector<std::string> operands;
  for (const StringRef operand : llvm::split(parts[3], ", ")) {
    const unsigned bits = bits_in(operand);
    operands.push_back(bits > stored ? "low" + std::to_string(operands.size()) : operand.str());
    if (bits <= stored) continue;
    cuts += llvm::formatv(".reg .b{0} {1}; ", held, operands.back());
    cuts +=
        bits == held
            ? llvm::formatv("and.b16 {0}, {1}, 255; ", operands.back(), operand).str()
            : llvm::formatv("cvt.u{0}.u{1} {2}, {3}; ", held, bits, operands.back(), operand).str();
  }
  if (cuts.empty()) return line.str();
  return "\t{ " + cuts + parts[1].str() + llvm::join(operands, ", ") + parts[4].str() + " }";
}

std::string rewritten(StringRef line) {
  const bool is_abs = line.starts_with("\tabs.s16");
  if (!is_abs && !line.starts_with("\tneg.s16")) return cut_narrow_store(line);
  const auto [to, from] = line.drop_front(StringRef("\tneg.s16").size()).trim(" \t;").split(", ");
  return llvm::formatv(
      "\t{{ .reg .b32 wide; cvt.s32.s16 wide, {0}; {1}.s32 wide, wide; cvt.u16.u32 {2}, wide; }",
      from, is_abs ? "abs" : "neg", to);
}

} // namespace

std::string avoid_ptxas_faults(StringRef ptx) {
  std::string result;
  for (const StringRef line : llvm::split(ptx.rtrim(), '\n')) result += rewritten(line) + '\n';
  return result;
}

} // namespace cube::ir
