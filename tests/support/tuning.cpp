// Tunes among three sleeps of which one is by far the shortest, and prints the winner and whether
// it was known. tuning.sh starts it many times.

#include <cube/cube.hpp>

#include <iostream>
#include <thread>

namespace {

/// Only its `==` tells two apart.
struct Opaque {
  double milliseconds;
  explicit operator int() const { return static_cast<int>(milliseconds); }
  bool operator==(const Opaque&) const = default;
};

template <class Config>
void tune(const std::vector<Config>& candidates) {
  int runs = 0;
  const Config winner =
      cube::autotune(cube::Device::open(), "sleep", {3}, candidates, [&](const Config& config) {
        ++runs;
        std::this_thread::sleep_for(std::chrono::milliseconds(static_cast<int>(config)));
      });
  std::cout << static_cast<int>(winner) << (runs == 1 ? " known" : " tuned") << '\n';
}

} // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "opaque") {
    tune<Opaque>({{100}, {0}, {90}});
  } else if (mode == "other-opaque") {
    tune<Opaque>({{0}, {100}, {90}});
  } else {
    tune<int>({mode == "slowly" ? 1100 : 100, 0, 100});
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
