#include "tools/opt_guards.hpp"

#include <csignal>
#include <mutex>

#include <unistd.h>

namespace cube::ir {
namespace {

constexpr int most_brackets = 1100;
/// Of the widest vector's bytes.
constexpr int64_t most_lanes = 2048;

bool is_scalar(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return type.isIndex() || type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

bool is_known(Type type) {
  if (const auto vector = dyn_cast<mlir::VectorType>(type)) {
    return vector.getRank() == 1 && !vector.isScalable() && vector.getNumElements() > 1 &&
           vector.getNumElements() <= most_lanes && is_scalar(vector.getElementType());
  }
  if (const auto variable = dyn_cast<VariableType>(type))
    return !isa<TileType>(variable.getValue()) && is_known(variable.getValue());
  return isa<MemoryType, TileType>(type) || is_scalar(type);
}

LogicalResult admit_one(Operation* op, KernelOp kernel) {
  const bool has_blocks = op == kernel || isa<LoopOp, mlir::scf::IfOp>(op);
  if (op->getNumRegions() != 0 && !has_blocks)
    return op->emitOpError("has no place in a kernel; use cube.loop and scf.if");
  SmallVector<Type> types(op->getResultTypes());
  if (op == kernel) llvm::append_range(types, kernel.getBody()->getArgumentTypes());
  for (const Type type : types) {
    if (!is_known(type)) return op->emitOpError("has ") << type << ", which the language has not";
    if (isa<mlir::scf::IfOp, mlir::arith::SelectOp>(op) &&
        isa<MemoryType, VariableType, TileType>(type))
      return op->emitOpError("chooses among values, not ") << type;
  }
  return mlir::success();
}

/// Each thread runs passes of its own.
// NOLINTNEXTLINE(*-throwing-static-initialization): only for want of memory
thread_local std::string last_words = "cube-opt: error: MLIR has crashed on this text\n";

void say_last_words(int /*signal*/) {
  (void)!write(STDERR_FILENO, last_words.data(), last_words.size());
  _exit(1);
}

} // namespace

std::optional<unsigned> too_deep_line(StringRef text) {
  unsigned line = 1;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i)
        i += text[i] == '\\' ? 1U : 0U;
    } else if (text.substr(i).starts_with("//")) {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (StringRef("([{<").contains(c)) {
      if (++depth > most_brackets) return line;
    } else if (StringRef(")]}>").contains(c) && depth > 0 && text[i - 1] != '-') {
      --depth;
    }
    line += c == '\n' ? 1 : 0;
  }
  return std::nullopt;
}

LogicalResult admit(KernelOp kernel) {
  return mlir::failure(
      any_operation(kernel, [&](Operation* op) { return failed(admit_one(op, kernel)); }));
}

void on_crash_say(const std::string& message) {
  last_words = "cube-opt: error: " + message + '\n';
  static std::once_flag once;
  std::call_once(once, [] {
    // The fault may be that the usual stack is used up.
    static std::array<char, 1U << 16U> stack;
    const stack_t spare{.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
    sigaltstack(&spare, nullptr);
    struct sigaction action{};
    action.sa_handler = say_last_words;
    action.sa_flags = SA_ONSTACK;
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL})
      sigaction(signal, &action, nullptr);
  });
}

} // namespace cube::ir
