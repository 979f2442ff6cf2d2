#include "runtime/launch/kernel_name.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Demangle/Demangle.h>

#include <array>

namespace cube::detail {
namespace {

/// Longer spellings come first, so that `unsigned int` is not taken for `int`.
constexpr auto spellings = std::to_array<std::pair<llvm::StringRef, llvm::StringRef>>({
    {"(anonymous namespace)::", ""},
    {"cube::", ""},
    {"unsigned char", "u8"},
    {"unsigned short", "u16"},
    {"unsigned int", "u32"},
    {"unsigned long", "u64"},
    {"signed char", "i8"},
    {"short", "i16"},
    {"int", "i32"},
    {"long", "i64"},
    {"float", "f32"},
    {"double", "f64"},
});

bool is_word(char c) { return llvm::isAlnum(c) || c == '_'; }

std::string respelled(llvm::StringRef text) {
  std::string result;
  while (!text.empty()) {
    const auto* found = llvm::find_if(spellings, [&](const auto& entry) {
      const llvm::StringRef old = entry.first;
      if (!text.starts_with(old) || (!result.empty() && is_word(result.back()))) return false;
      return !is_word(old.back()) || text.size() == old.size() || !is_word(text[old.size()]);
    });
    const bool replaces = found != spellings.end();
    result += replaces ? found->second : text.take_front();
    text = text.drop_front(replaces ? found->first.size() : 1);
  }
  return result;
}

std::string spelled(const std::type_info& type) {
  // As the name of the type's name, since a type alone is no symbol.
  const std::string name =
      llvm::demangle("_ZTS" + std::string(llvm::StringRef(type.name()).ltrim('*')));
  return respelled(llvm::StringRef(name).split(" for ").second);
}

} // namespace

std::string type_name(const std::type_info& pointer) {
  return llvm::StringRef(spelled(pointer)).rtrim('*').str();
}

std::string kernel_name(const std::type_info& tag) {
  // The tag is `KernelTag<&void blur<float>(parameters)>`; `void` shows only on templates.
  const std::string demangled = spelled(tag);
  llvm::StringRef name = llvm::StringRef(demangled).split('<').second;
  // Clang and GCC have these names for a lambda's function.
  if (!name.starts_with("&") || name.contains("::__invoke(") || name.contains("::_FUN("))
    return "lambda";
  name = name.ltrim("&(");
  name.consume_front("void ");
  int depth = 0;
  const auto ends_name = [&](char c) {
    depth += (c == '<' ? 1 : 0) - (c == '>' ? 1 : 0);
    return depth < 0 || (depth == 0 && c == '(');
  };
  return name.take_until(ends_name).str();
}

} // namespace cube::detail
