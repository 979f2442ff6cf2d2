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
    if (failure.origin == stream && failure.is_open() && !failure.is_overheard)
      failure.is_owed = {{anyone, true}};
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

void Failures::tell_first(llvm::function_ref<bool(Failure&)> hear) {
  const auto heard = std::ranges::find_if(failures_, hear);
  const auto message = heard != failures_.end() ? std::optional(heard->message) : std::nullopt;
  drop_told();
  if (message) throw AssertionError(*message);
}

void Failures::tell(StreamId stream, const Progress& limit) {
  tell_first([&](Failure& failure) {
    if (limit.of(failure.origin) < failure.work) return false;
    return failure.tell([&](StreamId owed) { return owed == stream; });
  });
}

void Failures::tell_reader(const Progress& written, IsOwn is_own) {
  tell_first([&](Failure& failure) {
    if (failure.tell([&](StreamId stream) { return written.of(stream) != 0 && is_own(stream); }))
      return true;
    const bool is_spoiled = llvm::any_of(failure.is_owed, [&](const auto& entry) {
      const auto& [stream, is_owed] = entry;
      return is_owed && written.of(stream) >= (stream == failure.origin ? failure.work : 1);
    });
    return is_spoiled && !std::exchange(failure.is_overheard, true);
  });
}

void Failures::tell_all(IsOwn is_own, bool overhears) {
  tell_first([&](Failure& failure) {
    const bool was_open = failure.is_open();
    if (was_open && failure.origin != anyone && !is_own(failure.origin) &&
        (!overhears || std::exchange(failure.is_overheard, true)))
      return false;
    failure.tell(is_own);
    return was_open;
  });
}

bool Failures::Failure::tell(llvm::function_ref<bool(StreamId)> is_listening) {
  bool is_news = false;
  for (auto& [stream, owed] : is_owed)
    if (stream == anyone || is_listening(stream)) is_news |= std::exchange(owed, false);
  return is_news;
}

} // namespace cube::detail
