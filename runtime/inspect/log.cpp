#include "runtime/inspect/log.hpp"
#include "runtime/process/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/Support/FormatVariadic.h>

#include <cstdio>

namespace cube::detail {

int log_level() {
  static const int level = [] {
    const std::string text = setting("CUBE_LOG");
    if (text.empty()) return 0;
    if (text != "0" && text != "1" && text != "2")
      throw Error("CUBE_LOG is " + text + ", not 0, 1 or 2");
    return text[0] - '0';
  }();
  return level;
}

void log_line(const std::string& text) { std::fputs(("cube: " + text + '\n').c_str(), stderr); }

void log_stages(const std::string& what, const ir::Stopwatch& watch) {
  std::vector<ir::Stopwatch::Lap> laps;
  double total = 0;
  for (ir::Stopwatch::Lap lap : watch.laps) {
    total += lap.seconds;
    if (lap.is_pass && log_level() < 2) lap.stage = "passes";
    if (!laps.empty() && laps.back().stage == lap.stage) {
      lap.seconds += laps.back().seconds;
      laps.pop_back();
    }
    laps.push_back(lap);
  }
  std::string text = llvm::formatv("{0} in {1:f2} ms", what, total * 1e3);
  for (const ir::Stopwatch::Lap& lap : laps) {
    text += llvm::formatv("{0} {1} {2:f2} ms {3} kB", &lap == laps.data() ? ':' : ',', lap.stage,
                          lap.seconds * 1e3, lap.peak_bytes / 1000);
  }
  log_line(text);
}

} // namespace cube::detail
