#include "runtime/cache/disk.hpp"
#include "runtime/graph/recording.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/launch/arguments.hpp"
#include "runtime/tune/snapshot.hpp"

#include <cube/runtime/autotune.hpp>

#include <llvm/ADT/StringExtras.h>

#include <chrono>
#include <map>
#include <set>

namespace cube::detail {
namespace {

using Run = std::function<void(std::size_t)>;

/// An entry is the winner's number, in decimal.
constexpr std::string_view format = "tuning-1";

double least_seconds(const Stream& stream, const Run& run, std::size_t candidate) {
  constexpr int most_runs = 10;
  constexpr double most_seconds = 0.1;
  TuningSnapshot snapshot;
  run(candidate);
  stream.sync();
  double least = std::numeric_limits<double>::infinity();
  double spent = 0;
  for (int i = 0; i < most_runs && spent < most_seconds; ++i) {
    snapshot.restore();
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

/// The candidates that have failed in this call, and what the first said.
struct Dropped {
  std::set<std::size_t> numbers;
  std::string first_problem;
};

std::size_t time_all(const Stream& stream, const std::string& title, std::size_t count,
                     const Dropped& dropped, const Run& run) {
  using Clock = std::chrono::steady_clock;
  const auto speak_from = Clock::now() + std::chrono::seconds(2);
  // What has failed so far is the caller's to hear of.
  stream.sync();
  std::optional<std::pair<double, std::size_t>> best;
  std::string first_problem = dropped.first_problem;
  for (std::size_t i = 0; i < count; ++i) {
    if (dropped.numbers.contains(i)) continue;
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

struct Results {
  std::mutex mutex;
  std::map<std::string, std::size_t> winners;
  /// The winners' keys, each with an exact shape that it has run for.
  std::set<std::pair<std::string, Shape>> proven;
};

Results& results() {
  static Results all;
  return all;
}

std::size_t winner_for(const std::string& key, bool lasts, std::size_t count,
                       llvm::function_ref<std::size_t()> find) {
  {
    const std::scoped_lock lock(results().mutex);
    if (const auto known = results().winners.find(key); known != results().winners.end())
      return known->second;
  }
  const std::string kept = lasts ? disk::load(format, key).value_or("") : "";
  std::size_t winner = count;
  if (!llvm::to_integer(kept, winner, 10) || winner >= count) {
    winner = find();
    if (lasts) disk::store(format, key, std::to_string(winner));
  }
  const std::scoped_lock lock(results().mutex);
  return results().winners.try_emplace(key, winner).first->second;
}

bool is_proven(const std::string& key, const Shape& shape) {
  const std::scoped_lock lock(results().mutex);
  return results().proven.contains({key, shape});
}

void note_proven(const std::string& key, const Shape& shape) {
  constexpr std::size_t most = 1 << 14;
  const std::scoped_lock lock(results().mutex);
  if (results().proven.size() == most) results().proven.clear();
  results().proven.emplace(key, shape);
}

/// Gives the problem if the winner fails and leaves no trace. It was timed on another shape, so its
/// first run on this one is made such that it can be undone.
std::optional<std::string> try_winner(const Stream& stream, const std::string& key,
                                      const Shape& shape, llvm::function_ref<void()> run) {
  Backend& device = queue_of(stream).device;
  std::optional<TuningSnapshot> snapshot;
  if (!is_proven(key, shape) && !TuningSnapshot::is_on() && !Recording::is_open(device) &&
      std::ranges::none_of(device.queues(), &Queue::is_captured))
    snapshot.emplace();
  const u64 given = Ordering::given_by_thread();
  try {
    run();
  } catch (const AssertionError&) {
    if (snapshot) snapshot->accept();
    throw;
  } catch (const Error& error) {
    const bool is_undone = snapshot || (Ordering::given_by_thread() == given);
    if (!is_undone || Recording::is_open(device)) throw;
    return error.what();
  }
  if (!snapshot) return std::nullopt;
  snapshot->accept();
  note_proven(key, shape);
  return std::nullopt;
}

} // namespace

std::size_t run_fastest(const Stream& stream, std::string_view name, const Shape& shape,
                        const Binder& key, const std::function<u64()>& number_list,
                        std::size_t count, const Run& run) {
  if (count == 0) throw Error("autotune was given no candidate for " + std::string(name));
  if (count == 1) return run(0), 0;
  // There is nothing to time, and any candidate may win on a real device.
  if (queue_of(stream).device.is_absent) {
    time_all(stream, std::string(name), count, {}, run);
    return 0;
  }
  const Arguments& list = arguments_of(key);
  std::string entry = key_of(stream.device(), name, shape, key);
  if (list.is_partial && list.is_local) entry += std::to_string(number_list());
  for (Dropped dropped;;) {
    const std::size_t winner = winner_for(entry, !list.is_local, count, [&] {
      const std::size_t found =
          time_all(stream, std::string(name) + ' ' + to_string(shape), count, dropped, run);
      note_proven(entry, shape);
      return found;
    });
    const auto problem = try_winner(stream, entry, shape, [&] { run(winner); });
    if (!problem) return winner;
    if (dropped.numbers.empty()) dropped.first_problem = *problem;
    dropped.numbers.insert(winner);
    entry += " without " + std::to_string(winner);
  }
}

} // namespace cube::detail
