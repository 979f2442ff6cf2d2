// Runs a kernel that `cube-fuzz --save` wrote, on a machine without cube: runner STEM loads
// STEM.so, and compares what it writes with STEM.case.

#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <vector>

#include <dlfcn.h>

namespace {

using Words = std::vector<std::uint64_t>;

/// As `HostEntry` in codegen/host/host.hpp.
using Entry = void(const std::uint64_t* slots, const std::uint32_t* count, std::uint64_t first,
                   std::uint64_t last, void* scratch, void* shared);

Words read_words(std::istream& from) {
  std::size_t size = 0;
  from >> size;
  Words words(size);
  for (std::uint64_t& word : words) from >> word;
  return words;
}

std::uint64_t address(const std::uint64_t* word) { return std::bit_cast<std::uint64_t>(word); }

struct alignas(64) Line {
  std::array<char, 64> bytes;
};

} // namespace

int main(int argc, char** argv) try {
  const std::string stem = std::vector<std::string>(argv, argv + argc).at(1);
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(stem + ".case");
  std::array<std::uint32_t, 3> count{1, 1, 1};
  std::size_t own = 0;
  file >> count[0] >> own;
  const Words in = read_words(file);
  const Words wanted = read_words(file);

  void* library = dlopen((stem + ".so").c_str(), RTLD_NOW);
  void* entry = library == nullptr ? nullptr : dlsym(library, "fuzz_kernel_kernel");
  if (entry == nullptr) throw std::runtime_error(dlerror()); // NOLINT(concurrency-mt-unsafe)

  Words out(wanted.size());
  Words report(1);
  std::vector<Line> scratch(1U << 16U);
  std::vector<Line> shared(1U << 13U);
  const Words slots{address(out.data()),   own,
                    address(in.data()),    in.size(),
                    address(&out.at(own)), out.size() - own,
                    address(report.data())};
  constexpr std::size_t margin = 4;
  // NOLINTNEXTLINE(*-reinterpret-cast): the loader gives an untyped address
  reinterpret_cast<Entry*>(entry)(slots.data(), count.data(), 0, count[0], scratch.data(),
                                  &shared[margin]);
  if (out != wanted || report[0] != 0) throw std::runtime_error(stem + " differs from check");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
