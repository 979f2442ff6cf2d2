#include "runtime/stream/footprint.hpp"

namespace cube::detail {
namespace {

constexpr std::size_t most_ranges = 4096;

} // namespace

void Footprint::add(const Memory& memory, Number work, Number finished) {
  const Range added{memory.address, memory.address + memory.bytes, work};
  const auto first = std::ranges::upper_bound(ranges_, added.begin, {}, &Range::end);
  if (first != ranges_.end() && first->begin == added.begin && first->end == added.end) {
    first->work = work;
    return;
  }
  const auto last = std::ranges::lower_bound(first, ranges_.end(), added.end, {}, &Range::begin);
  llvm::SmallVector<Range, 3> pieces;
  if (first != last && first->begin < added.begin)
    pieces.push_back({first->begin, added.begin, first->work});
  pieces.push_back(added);
  if (first != last && (last - 1)->end > added.end)
    pieces.push_back({added.end, (last - 1)->end, (last - 1)->work});
  ranges_.insert(ranges_.erase(first, last), pieces.begin(), pieces.end());
  if (ranges_.size() > most_ranges) make_room(finished);
}

Footprint::Number Footprint::last_on(const Memory& memory) const {
  Number last = 0;
  for (auto range = std::ranges::upper_bound(ranges_, memory.address, {}, &Range::end);
       range != ranges_.end() && range->begin < memory.address + memory.bytes; ++range)
    last = std::max(last, range->work);
  return last;
}

// Ranges are joined across the narrowest gaps, which are the least likely to hold others' buffers.
void Footprint::make_room(Number finished) {
  std::erase_if(ranges_, [&](const Range& range) { return range.work <= finished; });
  if (ranges_.size() <= most_ranges / 2) return;
  std::vector<u64> gaps;
  for (std::size_t i = 1; i < ranges_.size(); ++i)
    gaps.push_back(ranges_[i].begin - ranges_[i - 1].end);
  const auto median = gaps.begin() + std::ssize(gaps) / 2;
  std::ranges::nth_element(gaps, median);
  std::vector<Range> joined{ranges_.front()};
  for (const Range& range : llvm::drop_begin(ranges_)) {
    if (Range& last = joined.back(); range.begin - last.end <= *median) {
      last = {last.begin, range.end, std::max(last.work, range.work)};
    } else {
      joined.push_back(range);
    }
  }
  ranges_.assign(joined.begin(), joined.end());
}

} // namespace cube::detail
