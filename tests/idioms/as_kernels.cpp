// The tables as kernels.

#include "idioms.hpp"
#include "support/test.hpp"

#include <filesystem>

namespace idioms {
namespace {

using namespace test;

struct Idiom {
  std::string name;
  /// Empty for one that is right.
  std::string refusal;
  std::string file;
  int line;
  u64 (*run)();
};

std::vector<Idiom> table;

template <class T, auto Body>
void kernel(Slice<T> out, Slice<const i32> x, Slice<const u8> b, Slice<const i8> c,
            Slice<const u32> w, Var<i32> n, Var<usize> i) {
  out[0] = Body(x, b, c, w, n, i);
}

template <class T, auto Body>
bool add(const char* name, const char* refusal,
         std::source_location where = std::source_location::current()) {
  table.push_back({name, refusal, where.file_name(), static_cast<int>(where.line()), [] {
                     const Device on = device();
                     return bits_of(run<kernel<T, Body>, T>(one_cube(), 1, on.upload(ints),
                                                            on.upload(bytes), on.upload(chars),
                                                            on.upload(words), count, position)[0]);
                   }});
  return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define IDIOM(T, name, part)                                                                       \
  IDIOM_FUNCTION(T, name);                                                                         \
  [[maybe_unused]] const bool has_##name = add<T, name>(#name, part);                              \
  IDIOM_FUNCTION(T, name)
#define RIGHT(T, name) IDIOM(T, name, "")
#define REFUSED(part, name) IDIOM(i64, name, part)
// NOLINTEND(bugprone-macro-parentheses)

#include "arithmetic.hpp"
#include "control.hpp"

/// Whether the tracer can read this file as it was compiled.
bool has_source(const std::string& file) {
  std::error_code error;
  const auto changed = std::filesystem::last_write_time(file, error);
  return has(!error && changed <= std::filesystem::last_write_time("/proc/self/exe"), "the source");
}

} // namespace

TEST_CASE("each idiom gives C++'s answer, or is refused at its line") {
  CHECK(table.size() >= 100);
  for (std::size_t k = 0; k < table.size(); ++k) {
    const Idiom& idiom = table[k];
    CAPTURE(idiom.name);
    if (idiom.refusal.empty()) {
      CHECK(idiom.run() == host_answers().at(idiom.name));
      continue;
    }
    if (idiom.name.starts_with("in_source") && !has_source(idiom.file)) continue;
    const std::string message = refusal(idiom.run);
    CAPTURE(message);
    CHECK(contains(message, idiom.refusal));
    const std::size_t at = message.find(idiom.file + ':');
    REQUIRE(at != std::string::npos);
    const int line = std::stoi(message.substr(at + idiom.file.size() + 1));
    CHECK(line >= idiom.line);
    if (k + 1 < table.size() && table[k + 1].file == idiom.file) CHECK(line < table[k + 1].line);
  }
}

} // namespace idioms
