#include "family.hpp"

namespace bench {

using namespace cube;

Result time_in_graph(const Settings& settings, std::size_t bytes,
                     const std::function<Work()>& make) {
  constexpr std::size_t most_sets = 256;
  const Device& device = settings.device;
  std::vector<Work> sets(device.name() == "cpu" ? 1
                                                : std::min(sets_for(settings, bytes), most_sets));
  std::ranges::generate(sets, make);
  sets[0]();
  const Graph graph = device.stream().capture([&] {
    for (const Work& work : sets) work();
  });
  Result result = compare(device, [&] { device.stream().replay(graph); }, {});
  result.seconds /= static_cast<double>(sets.size());
  result.bytes = bytes;
  return result;
}

std::vector<u32> spread_positions(std::size_t size, std::size_t count) {
  std::vector<u32> positions(std::min(size, count));
  for (std::size_t i = 1; i < positions.size(); ++i)
    positions[i] = static_cast<u32>(i * (size - 1) / (positions.size() - 1));
  return positions;
}

std::string name_with(const std::string& stem, const Shape& sizes) {
  std::string name = stem;
  for (const std::size_t size : sizes) {
    name += name.size() == stem.size() ? '_' : 'x';
    name += std::to_string(size);
  }
  return name;
}

std::vector<Benchmark> family_benchmarks() {
  std::vector<Benchmark> all;
  add_matmul_families(all);
  add_attention_families(all);
  add_algorithm_families(all);
  for (Benchmark& benchmark : all) benchmark.is_long = true;
  return all;
}

} // namespace bench
