#include "runtime/stream/failures.hpp"

namespace cube::detail {

std::shared_ptr<Report> Failures::report_of(StreamId stream, const Assertions& kernel) {
  for (const Watch& watch : watches_[stream]) {
    if (watch.report->assertions.get() == &kernel && !watch.report->is_in_graph)
      return watch.report;
  }
  return nullptr;
}

void Failures::watch(StreamId stream, Number work, const std::shared_ptr<Report>& report) {
  std::vector<Watch>& all = watches_[stream];
  const auto found = std::ranges::find(all, report, &Watch::report);
  if (found == all.end()) return all.push_back({report, work, work});
  if (found->first > found->last) found->first = work;
  found->last = work;
}

void Failures::collect(const Progress& finished) {
  // Idle ones are kept so that a launch allocates nothing.
  constexpr std::size_t most_idle = 256;
  for (auto& [stream, all] : watches_) {
    const Number done = finished.of(stream);
    for (Watch& watch : all) {
      if (watch.first > std::min(watch.last, done)) continue;
      if (std::optional<std::string> message = watch.report->take())
        failures_.push_back({std::move(*message), stream, watch.first, {{stream, true}}});
      if (stream != anyone) watch.first = done + 1;
    }
    if (all.size() > most_idle)
      std::erase_if(all, [](const Watch& watch) { return watch.first > watch.last; });
  }
}

void Failures::spread(StreamId stream, const Progress& progress) {
  for (Failure& failure : failures_) {
    if (failure.origin != anyone && failure.is_open() &&
        progress.of(failure.origin) >= failure.work)
      failure.is_owed.try_emplace(stream, true);
  }
}

void Failures::remove(StreamId stream) {
  watches_.erase(stream);
  for (Failure& failure : failures_) {
    if (failure.origin == stream && failure.is_open()) failure.is_owed = {{anyone, true}};
    if (failure.is_owed.contains(stream)) failure.is_owed[stream] = false;
    if (failure.origin != stream) continue;
    failure.origin = anyone;
    failure.work = 0;
    failure.is_owed.try_emplace(anyone, false);
  }
  drop_told();
}

void Failures::drop_told() {
  std::erase_if(failures_, [](const Failure& failure) {
    return llvm::none_of(failure.is_owed, [](const auto& entry) { return entry.second; });
  });
}

void Failures::tell(llvm::function_ref<bool(StreamId)> is_listening, const Progress* limit) {
  for (Failure& failure : failures_) {
    if (limit != nullptr && limit->of(failure.origin) < failure.work) continue;
    bool is_news = false;
    for (auto& [stream, is_owed] : failure.is_owed)
      if (stream == anyone || is_listening(stream)) is_news |= std::exchange(is_owed, false);
    if (!is_news) continue;
    const std::string message = failure.message;
    drop_told();
    throw AssertionError(message);
  }
}

void Failures::tell_all() {
  std::erase_if(failures_, [](const Failure& failure) { return !failure.is_open(); });
  tell([](StreamId /*stream*/) { return true; });
}

} // namespace cube::detail
