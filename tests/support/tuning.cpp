// Tunes among three sleeps of which the second is by far the shortest, and prints the winner and
// the number of runs. tuning.sh starts it many times.

#include <cube/cube.hpp>

#include <iostream>
#include <thread>

int main(int argc, char** /*argv*/) try {
  const int longest = argc > 1 ? 1100 : 100;
  int runs = 0;
  const int winner = cube::autotune(
      cube::Device::open("cpu"), "sleep", {3}, std::vector{longest, 0, 100}, [&](int milliseconds) {
        ++runs;
        std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
      });
  std::cout << winner << (runs == 1 ? " known" : " tuned") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
