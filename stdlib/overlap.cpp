// Two tensors overlap if their addresses can be equal. That is a linear equation in their indices,
// which a search solves: the largest stride leaves few choices, and so on down.

#include "runtime/launch/arguments.hpp"

#include <cube/stdlib/overlap.hpp>

#include <numeric>

namespace cube::detail {
namespace {

/// `factor * x`, for an `x` from 0 to `most`.
struct Term {
  u64 factor;
  u64 most;
};

class Search {
public:
  explicit Search(std::vector<Term> terms) {
    std::ranges::sort(terms, std::greater(), &Term::factor);
    for (const Term& term : terms) {
      if (term.factor == 0 || term.most == 0) continue;
      if (terms_.empty() || terms_.back().factor != term.factor) terms_.push_back({term.factor, 0});
      terms_.back().most += term.most;
    }
  }

  /// Whether the terms from `first` on can add up to `sum`.
  bool reaches(u64 sum, std::size_t first = 0) { // NOLINT(misc-no-recursion): once for each axis
    if (first == terms_.size()) return sum == 0;
    const auto [factor, most] = terms_[first];
    u64 rest = 0;
    u64 divisor = factor;
    for (std::size_t i = first + 1; i < terms_.size(); ++i) {
      rest += terms_[i].factor * terms_[i].most;
      divisor = std::gcd(divisor, terms_[i].factor);
    }
    if (sum % divisor != 0) return false;
    const u64 least = sum > rest ? (sum - rest + factor - 1) / factor : 0;
    for (u64 x = least; x <= std::min(most, sum / factor); ++x)
      if (++steps_ > most_steps || reaches(sum - x * factor, first + 1)) return true;
    return false;
  }

private:
  static constexpr u64 most_steps = 1U << 20U;

  std::vector<Term> terms_;
  u64 steps_ = 0;
};

bool is_empty(const Region& region) {
  return region.element_bytes == 0 || std::ranges::count(region.shape, 0) != 0;
}

/// The address of its last byte.
u64 last_of(const Region& region) {
  u64 elements = 1;
  for (std::size_t axis = 0; axis < region.shape.size(); ++axis)
    elements += (region.shape[axis] - 1) * region.strides[axis];
  return region.memory.address + elements * region.element_bytes - 1;
}

} // namespace

// With the indices of `b` counted back from its last byte, all terms have one sign.
bool overlap(const Region& a, const Region& b) {
  if (!a.memory.overlaps(b.memory) || is_empty(a) || is_empty(b) || last_of(b) < a.memory.address)
    return false;
  std::vector<Term> terms;
  for (const Region* region : {&a, &b}) {
    terms.push_back({1, region->element_bytes - 1});
    for (std::size_t axis = 0; axis < region->shape.size(); ++axis)
      terms.push_back({region->strides[axis] * region->element_bytes, region->shape[axis] - 1});
  }
  return Search(std::move(terms)).reaches(last_of(b) - a.memory.address);
}

// Two elements meet if a step forward along one axis is undone by steps along those with smaller
// strides, which may go either way.
bool overlaps_itself(const Region& region) {
  if (is_empty(region)) return false;
  std::vector<Term> axes;
  for (std::size_t axis = 0; axis < region.shape.size(); ++axis)
    if (region.shape[axis] > 1) axes.push_back({region.strides[axis], region.shape[axis] - 1});
  std::ranges::sort(axes, {}, &Term::factor);
  u64 reach = 0;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (reach >= axis->factor) {
      std::vector<Term> terms{{axis->factor, axis->most - 1}};
      for (const Term& inner : std::span(axes.begin(), axis))
        terms.push_back({inner.factor, 2 * inner.most});
      if (Search(std::move(terms)).reaches(reach - axis->factor)) return true;
    }
    reach += axis->factor * axis->most;
  }
  return false;
}

bool encloses(const Region& whole, const Region& part) {
  return whole.memory.address <= part.memory.address && last_of(part) <= last_of(whole);
}

std::vector<Region> regions_of(const Binder& binder) {
  std::vector<Region> regions;
  for (const Arguments::Span& span : arguments_of(binder).buffers)
    regions.emplace_back(Buffer<u8>(span.memory));
  return regions;
}

void refuse_overlap(const Region& output, const Region& input, const char* call, const char* need) {
  if (overlap(output, input))
    throw Error(std::string(call) + " needs " + need + "; give the result memory of its own");
}

} // namespace cube::detail
