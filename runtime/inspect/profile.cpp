#include "runtime/inspect/profile.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/process/exit.hpp"
#include "runtime/process/settings.hpp"

#include <deque>
#include <set>

namespace cube::detail {
namespace {

class Profile {
public:
  void add(Queue& queue, std::string_view title, std::shared_ptr<Marker> start) {
    constexpr std::size_t most_pending = 4096;
    std::shared_ptr<Marker> end = queue.record();
    const std::scoped_lock lock(mutex_);
    // A handler must run before those of the device's driver, so it is registered after them.
    if (devices_.insert(&queue.device).second) at_exit([] { the().print(); });
    pending_.push_back(
        {&totals_[{queue.device.name, std::string(title)}], std::move(start), std::move(end)});
    while (pending_.size() > most_pending) count_oldest();
  }

  static Profile& the() {
    static Profile& profile = *new Profile;
    return profile;
  }

private:
  using Key = std::pair<std::string_view, std::string>;
  struct Total {
    u64 launches = 0;
    double seconds = 0;
  };
  struct Span {
    Total* total;
    std::shared_ptr<Marker> start;
    std::shared_ptr<Marker> end;
  };

  void count_oldest() {
    const Span span = std::move(pending_.front());
    pending_.pop_front();
    span.end->sync();
    span.total->seconds += span.end->seconds_since(*span.start);
    ++span.total->launches;
  }

  void print() noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      while (!pending_.empty()) count_oldest();
    } catch (const Error& error) {
      log_line(std::string("warning: the profile is not whole: ") + error.what());
      pending_.clear();
    }
    std::vector<std::pair<Key, Total>> rows(totals_.begin(), totals_.end());
    totals_.clear();
    if (rows.empty()) return;
    std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.seconds; });
    log_line("    total ms   launches      mean us  device    kernel");
    for (const auto& [key, total] : rows) {
      const double mean = total.seconds / static_cast<double>(std::max<u64>(total.launches, 1));
      log_line(llvm::formatv("{0,12:f3} {1,10} {2,12:f2}  {3,-9} {4}", total.seconds * 1e3,
                             total.launches, mean * 1e6, key.first, key.second));
    }
  }

  std::mutex mutex_;
  std::set<const Backend*> devices_;
  std::map<Key, Total> totals_;
  std::deque<Span> pending_;
};

} // namespace

bool is_profiling() {
  static const bool is_on = is_set("CUBE_PROFILE");
  return is_on;
}

void add_to_profile(Queue& queue, std::string_view title, std::shared_ptr<Marker> start) {
  Profile::the().add(queue, title, std::move(start));
}

} // namespace cube::detail
