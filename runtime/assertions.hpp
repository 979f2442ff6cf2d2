#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace cube::detail {

/// The assertions of the kernels that a device has loaded.
class Assertions {
public:
  /// `report` is the kernel's `ir::Report`, and `units` the size of its cubes.
  void watch(std::uint64_t* report, std::vector<std::string> texts, std::uint32_t units);
  /// Throws, once, for a failure that has been reported.
  void check();

private:
  struct Watched {
    std::uint64_t* report;
    std::vector<std::string> texts;
    std::uint32_t units;
  };

  std::mutex mutex_;
  std::vector<Watched> kernels_;
};

/// How an error names a unit.
std::string unit_name(std::uint64_t cube, std::uint64_t unit);

} // namespace cube::detail
