#include "runtime/launch/print.hpp"
#include "ir/float_mode.hpp"

#include <llvm/Support/Format.h>
#include <llvm/Support/raw_ostream.h>

#include <bit>
#include <cstdio>

namespace cube::detail {

/// The tracer writes only `%%` and conversions that end in `d`, `u` or `g`.
void print_line(llvm::StringRef format, llvm::function_ref<uint64_t()> next) {
  const DefaultFloatMode mode;
  std::string line;
  llvm::raw_string_ostream text(line);
  while (!format.empty()) {
    if (format[0] != '%' || format.starts_with("%%")) {
      text << format[0];
      format = format.drop_front(format[0] == '%' ? 2 : 1);
      continue;
    }
    const std::string conversion = format.take_front(format.find_first_of("dug") + 1).str();
    if (conversion.back() == 'g') {
      text << llvm::format(conversion.c_str(), std::bit_cast<double>(next()));
    } else {
      text << llvm::format(conversion.c_str(), next());
    }
    format = format.drop_front(conversion.size());
  }
  std::fputs(line.c_str(), stdout);
}

} // namespace cube::detail
