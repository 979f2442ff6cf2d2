#include "runtime/assertions.hpp"
#include "ir/report.hpp"

#include <cube/ir/error.hpp>

#include <atomic>

namespace cube::detail {

void Assertions::watch(std::uint64_t* report, std::vector<std::string> texts, std::uint32_t units) {
  const std::scoped_lock lock(mutex_);
  kernels_.push_back({report, std::move(texts), units});
}

void Assertions::check() {
  const std::scoped_lock lock(mutex_);
  for (const Watched& kernel : kernels_) {
    const std::atomic_ref word(*kernel.report);
    if (word.load() == 0) continue;
    const std::uint64_t report = word.exchange(0);
    const std::uint64_t number = report >> ir::Report::unit_bits;
    const std::uint64_t position = report - (number << ir::Report::unit_bits);
    throw Error(kernel.texts.at(number - 1) + ", in " +
                unit_name(position / kernel.units, position % kernel.units));
  }
}

std::string unit_name(std::uint64_t cube, std::uint64_t unit) {
  return "cube " + std::to_string(cube) + ", unit " + std::to_string(unit);
}

} // namespace cube::detail
