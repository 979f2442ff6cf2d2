#include "runtime/stream/assertions.hpp"
#include "ir/report.hpp"
#include "runtime/devices/backend.hpp"

#include <atomic>

namespace cube::detail {

Report::Report(Backend& device, std::shared_ptr<const Assertions> of, bool in_graph)
    : assertions(std::move(of)), is_in_graph(in_graph), device_(device) {
  auto& [mutex, spare] = device.spare_words;
  const std::scoped_lock lock(mutex);
  if (spare.empty()) spare.push_back(device.allocate_report());
  word_ = spare.back();
  spare.pop_back();
}

Report::~Report() {
  const std::scoped_lock lock(device_.spare_words.mutex);
  device_.spare_words.all.push_back(word_);
}

std::optional<std::string> Report::take() const {
  const std::atomic_ref word(*word_.on_host);
  if (word.load() == 0) return std::nullopt;
  const std::uint64_t report = word.exchange(0);
  const std::uint64_t number = report >> ir::Report::unit_bits;
  const std::uint64_t position = report - (number << ir::Report::unit_bits);
  return assertions->texts.at(number - 1) + ", in " +
         unit_name(position / assertions->units, position % assertions->units);
}

std::string unit_name(std::uint64_t cube, std::uint64_t unit) {
  return "cube " + std::to_string(cube) + ", unit " + std::to_string(unit);
}

} // namespace cube::detail
