#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cube::ir {

/// While it lasts, it times the stages of this thread's compiles.
class Stopwatch {
public:
  struct Lap {
    std::string_view stage;
    double seconds;
    /// How far the process's peak memory has grown since the start.
    std::size_t peak_bytes;
    bool is_pass;
  };

  Stopwatch();
  ~Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  /// Ends a stage, whose name is a literal. Without a stopwatch it does nothing.
  static void lap(std::string_view stage, bool is_pass = false);

  /// This thread's, or null.
  static Stopwatch*& running();

  std::vector<Lap> laps;

private:
  Stopwatch* outer_;
  std::size_t first_peak_bytes_;
  std::chrono::steady_clock::time_point last_;
};

} // namespace cube::ir
