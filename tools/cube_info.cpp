// Lists the devices with their features, and says why a back end is absent.

#include <cube/core.hpp>

#include <boost/pfr/tuple_size.hpp>

#include <iomanip>
#include <iostream>

namespace {

using namespace cube;

void show(const Device& device) {
  std::cout << device.name() << ": " << device.model() << ", target " << device.target().name
            << '\n';
  const Features& features = device.features();
#define CUBE_FEATURE(name) std::pair(#name, features.name)
  const std::tuple all{CUBE_FEATURE(plane_dim),
                       CUBE_FEATURE(max_cube_dim),
                       CUBE_FEATURE(max_shared_bytes),
                       CUBE_FEATURE(max_buffer_bytes),
                       CUBE_FEATURE(compute_capability),
                       CUBE_FEATURE(processors),
                       CUBE_FEATURE(f16_arithmetic),
                       CUBE_FEATURE(bf16_arithmetic),
                       CUBE_FEATURE(fp8_casts),
                       CUBE_FEATURE(exact_division),
                       CUBE_FEATURE(inline_ptx),
                       CUBE_FEATURE(cubes_progress),
                       CUBE_FEATURE(f64_arithmetic),
                       CUBE_FEATURE(f64_math),
                       CUBE_FEATURE(atomics_64),
                       CUBE_FEATURE(fused_fma),
                       CUBE_FEATURE(subnormals),
                       CUBE_FEATURE(mma_f16),
                       CUBE_FEATURE(mma_bf16),
                       CUBE_FEATURE(mma_tf32),
                       CUBE_FEATURE(mma_i8),
                       CUBE_FEATURE(mma_u8),
                       CUBE_FEATURE(mma_f64),
                       CUBE_FEATURE(async_loads),
                       CUBE_FEATURE(async_copies),
                       CUBE_FEATURE(async_mma),
                       CUBE_FEATURE(clusters),
                       CUBE_FEATURE(roles)};
#undef CUBE_FEATURE
  static_assert(std::tuple_size_v<decltype(all)> == boost::pfr::tuple_size_v<Features>);
  const auto row = [](const auto& feature) {
    std::cout << "  " << std::left << std::setw(20) << feature.first << std::boolalpha
              << feature.second << '\n';
  };
  std::apply([&](const auto&... each) { (row(each), ...); }, all);
}

/// Gives whether it is there.
bool show(const std::string& name) {
  std::cout << '\n';
  try {
    show(Device::open(name));
    return true;
  } catch (const Error& error) {
    std::cout << name << ": " << error.what() << '\n';
    return false;
  }
}

} // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::cout << "usage: cube-info [DEVICE]\nLists the devices, or one, with their features.\n";
    return argc == 2 && (std::string_view(argv[1]) == "-h" || std::string_view(argv[1]) == "--help")
               ? 0
               : 2;
  }
  std::cout << "cube " << version() << '\n';
  if (argc == 2) return show(argv[1]) ? 0 : 1;
  std::vector<std::string> names = Device::available();
  for (const char* kind : {"cuda", "vulkan", "check"}) {
    if (std::ranges::none_of(names,
                             [&](const std::string& name) { return name.starts_with(kind); }))
      names.emplace_back(kind);
  }
  for (const std::string& name : names) show(name);
} catch (const std::exception& error) {
  std::cerr << "cube-info: " << error.what() << '\n';
  return 1;
}
