// What the tracer makes of a kernel's source file, when that is not the one that was compiled.

#include "support/test.hpp"

#include <filesystem>
#include <fstream>

using namespace test;

namespace {

namespace fs = std::filesystem;

template <int Case>
void elsewhere(Slice<i32> a);

/// Gives `elsewhere` this source, in a working folder of its own, and traces it.
template <int Case>
std::string refusal_with(const std::optional<std::string>& text, bool is_newer = false) {
  const fs::path before = fs::current_path();
  const fs::path folder = fs::temp_directory_path() / ("cube-source-" + std::to_string(getpid()));
  fs::create_directories(folder);
  fs::current_path(folder);
  if (text) {
    std::ofstream("elsewhere.cpp", std::ios::binary) << *text;
    fs::last_write_time("elsewhere.cpp", fs::last_write_time("/proc/self/exe") +
                                             std::chrono::seconds(is_newer ? 1 : -1));
  }
  const std::string message = refusal([] { run<elsewhere<Case>, i32>(one_cube(), 1); });
  fs::current_path(before);
  fs::remove_all(folder);
  return message;
}

constexpr const char* accepted = "nothing was refused";
std::string stray() { return "cube_for (i, range(2))\ncube_if (a[0] > 0)\n{ continue; }"; }

} // namespace

TEST_CASE("a native continue is found in a file as editors save it") {
  CHECK_CONTAINS(refusal_with<0>(stray()), "elsewhere.cpp:3): a native continue");
  CHECK_CONTAINS(
      refusal_with<0>(
          "\xEF\xBB\xBF// caf\xE9\r\ncube_if (a[1'0] > '\\'') {\r\n#ifdef A\r\n#endif\r\n"
          "switch (k) { case a::b: continue; } }"),
      "elsewhere.cpp:5): a native continue");
}

TEST_CASE("a missing, changed or puzzling source refuses nothing") {
  const std::string warning =
      output_of(STDERR_FILENO, [] { CHECK(refusal_with<1>(std::nullopt) == accepted); });
  CHECK_CONTAINS(warning, "elsewhere.cpp:2): the body of this cube_if traces nothing");
  output_of(STDERR_FILENO, [] { CHECK(refusal_with<2>(stray(), /*is_newer=*/true) == accepted); });
  CHECK(refusal_with<3>("\n\n" + stray()) == accepted);
  CHECK(refusal_with<4>("\ncube_if (c) EACH(k, ks) { if (k) continue; }") == accepted);
  CHECK(refusal_with<5>("\ncube_if (c) {\n#if A\n{\n#else\n{\n#endif\n} } continue; }") ==
        accepted);
  CHECK(refusal_with<6>("\ncube_if (c) " + std::string(100'000, '{') + "continue") == accepted);
  CHECK(refusal_with<7>("\ncube_if (c) { // \\\n continue; R\"x(") == accepted);
}

namespace {

template <int Case>
void elsewhere(Slice<i32> a) {
#line 1 "elsewhere.cpp"
  cube_for (i, range(2))
    cube_if (a[0] > 0) {
    }
}

} // namespace
