// Runs every test on each device in turn.
//
//   cube-tests                   all kinds of device; an absent one is reported as skipped
//   CUBE_DEVICE=cuda cube-tests  that device alone; it is a failure if it is absent
//   cube-tests --device=cuda     that device alone; if it is absent and CUBE_DEVICE does not name
//                                it, exits with 77, which CTest reports as a skip
//   cube-tests --case=N          only the Nth test case; exits with 77 if it lacks a feature

#define DOCTEST_CONFIG_IMPLEMENT
#include "support/test.hpp"

#include <filesystem>
#include <iostream>
#include <set>

namespace {

constexpr int skipped = 77;

std::optional<cube::Device> under_test;
std::set<std::string> skips;

std::string_view kind_of(std::string_view name) { return name.substr(0, name.find(':')); }

} // namespace

cube::Device test::device() { return under_test.value(); } // NOLINT(*-optional-access)

bool test::has(bool is_there, const std::string& feature, std::source_location where) {
  if (!is_there) {
    skips.insert(feature + " (" + std::filesystem::path(where.file_name()).filename().string() +
                 ':' + std::to_string(where.line()) + ')');
  }
  return is_there;
}

/// LLVM's allocators poison memory where we compile them, and its own build never lifts that.
extern "C" const char* __asan_default_options() { // NOLINT(*-reserved-*)
  return "allow_user_poisoning=0";
}

/// Mesa 22.3 loses an empty allocation context of its own, 48 bytes, for some kernels. The
/// validation layer 1.3.239 leaves cycles of its own records behind, a few KB each.
extern "C" const char* __lsan_default_suppressions() { // NOLINT(*-reserved-*)
  return "leak:libvulkan_lvp.so\nleak:libVkLayer_khronos_validation.so";
}

/// Null without LeakSanitizer.
extern "C" [[gnu::weak]] void __lsan_do_leak_check(); // NOLINT(*-reserved-*)

int main(int argc, char** argv) try {
  // The tests leave the user's cache alone.
  setenv("CUBE_CACHE", "off", 1);                   // NOLINT(concurrency-mt-unsafe)
  const char* setting = std::getenv("CUBE_DEVICE"); // NOLINT(concurrency-mt-unsafe)
  const std::string required = setting != nullptr ? setting : "";
  std::vector<std::string> names{"cpu", "check", "cuda", "vulkan"};
  if (!required.empty()) names = {required};
  int only_case = 0;
  for (const std::string_view argument : std::span(argv, static_cast<std::size_t>(argc))) {
    if (constexpr std::string_view number = "--case="; argument.starts_with(number))
      only_case = std::stoi(std::string(argument.substr(number.size())));
    constexpr std::string_view flag = "--device=";
    if (!argument.starts_with(flag)) continue;
    const std::string_view name = argument.substr(flag.size());
    names = {name == kind_of(required) ? required : std::string(name)};
  }

  int status = skipped;
  for (const std::string& name : names) {
    try {
      under_test = cube::Device::open(name);
    } catch (const cube::Error& error) {
      std::cout << (name == required ? "FAILED " : "SKIPPED ") << name << ": " << error.what()
                << '\n';
      if (name == required) return 1;
      continue;
    }
    std::cout << "Testing on " << name << " (" << test::device().model() << ", "
              << test::device().target().name << ")\n";
    doctest::Context context(argc, argv);
    if (only_case != 0) {
      context.setOption("first", only_case);
      context.setOption("last", only_case);
    }
    const int failed = context.run();
    if (only_case == 0 || skips.empty()) status = 0;
    for (const std::string& skip : std::exchange(skips, {}))
      std::cout << "SKIPPED checks: " << name << " lacks " << skip << '\n';
    if (failed != 0) return 1;
  }
  // At exit is too late: the validation layer frees its table of handles first, and that table has
  // the only pointers to the driver's objects which our devices still hold.
  if (__lsan_do_leak_check != nullptr) __lsan_do_leak_check();
  return status;
} catch (const std::exception& error) {
  std::cout << "FAILED: " << error.what() << '\n';
  return 1;
}
