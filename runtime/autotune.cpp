#include "runtime/arguments.hpp"
#include "runtime/disk.hpp"
#include "runtime/log.hpp"
#include "runtime/trial.hpp"

#include <cube/runtime/autotune.hpp>

#include <llvm/ADT/StringExtras.h>

#include <chrono>
#include <map>

namespace cube::detail {
namespace {

using Run = std::function<void(std::size_t)>;

/// An entry is the winner's number, in decimal.
constexpr std::string_view format = "tuning-1";

double least_seconds(const Stream& stream, const Run& run, std::size_t candidate) {
  constexpr int most_runs = 10;
  constexpr double most_seconds = 0.1;
  Trial trial;
  run(candidate);
  stream.sync();
  double least = std::numeric_limits<double>::infinity();
  double spent = 0;
  for (int i = 0; i < most_runs && spent < most_seconds; ++i) {
    trial.restore();
    const Event start = stream.record();
    run(candidate);
    const double seconds = stream.record().seconds_since(start);
    least = std::min(least, seconds);
    spent += seconds;
  }
  return least;
}

/// A failed assertion of a candidate must not be reported for the caller's later work.
void forget_failure(const Stream& stream) {
  try {
    stream.sync();
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): the candidate is dropped already
  }
}

std::size_t time_all(const Stream& stream, const std::string& title, std::size_t count,
                     const Run& run) {
  using Clock = std::chrono::steady_clock;
  const auto speak_from = Clock::now() + std::chrono::seconds(2);
  // What has failed so far is the caller's to hear of.
  stream.sync();
  std::optional<std::pair<double, std::size_t>> best;
  std::string first_problem;
  for (std::size_t i = 0; i < count; ++i) {
    if (Clock::now() > speak_from)
      log_line(llvm::formatv("tuning {0}: candidate {1} of {2}", title, i + 1, count));
    try {
      const std::pair timed(least_seconds(stream, run, i), i);
      best = std::min(best.value_or(timed), timed);
    } catch (const Error& error) {
      if (first_problem.empty()) first_problem = error.what();
      forget_failure(stream);
    }
  }
  if (!best) throw Error("no candidate for " + title + " works; the first says: " + first_problem);
  return best->second;
}

std::string key_of(const Device& device, std::string_view name, const Shape& shape,
                   const Binder& candidates) {
  std::string key = device.model() + '\0' + device.target().name + '\0' + std::string(name) + '\0';
  for (const std::size_t extent : shape) key += std::to_string(llvm::Log2_64_Ceil(extent)) + ' ';
  return key + '\0' + arguments_of(candidates).key;
}

} // namespace

std::size_t fastest(const Stream& stream, std::string_view name, const Shape& shape,
                    const Binder& key, std::size_t count, const Run& run) {
  struct Winners {
    std::mutex mutex;
    std::map<std::string, std::size_t> all;
  };
  static Winners& winners = *new Winners;
  if (count == 0) throw Error("autotune was given no candidate for " + std::string(name));
  if (count == 1) return 0;
  const std::string entry = key_of(stream.device(), name, shape, key);
  {
    const std::scoped_lock lock(winners.mutex);
    if (const auto known = winners.all.find(entry); known != winners.all.end())
      return known->second;
  }
  const bool lasts = !arguments_of(key).is_local;
  const std::string kept = lasts ? disk::load(format, entry).value_or("") : "";
  std::size_t winner = count;
  if (!llvm::to_integer(kept, winner, 10) || winner >= count) {
    winner = time_all(stream, std::string(name) + ' ' + to_string(shape), count, run);
    if (lasts) disk::store(format, entry, std::to_string(winner));
  }
  const std::scoped_lock lock(winners.mutex);
  return winners.all.try_emplace(entry, winner).first->second;
}

} // namespace cube::detail
