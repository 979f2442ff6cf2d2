// Fragments are cut into blocks of the driver's shape. Each block goes to the driver's layout, and
// an accumulator's comes back. Elements move between units only where the two layouts differ, so
// with NVIDIA's nothing moves.

#include "dsl/cooperative.hpp"
#include "dsl/operands.hpp"

#include <cube/dsl/plane.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace cube::detail {
namespace {

using Words = std::vector<Var<u32>>;

/// The first bit of an element, among the words of a plane.
struct Holder {
  u32 unit;
  u32 word;
  u32 shift;
};

/// One for each unit that asks.
using Holders = std::vector<Holder>;

/// The unit's own entry of a table of small numbers, from a mask of units for each of their bits.
Var<u32> own_entry(const Holders& holders, u32 Holder::* member) {
  Var<u32> entry;
  for (u32 bit = 0; bit < 8; ++bit) {
    u64 units = 0;
    for (std::size_t unit = 0; unit < holders.size(); ++unit)
      units |= u64{holders[unit].*member >> bit & 1U} << unit;
    if (static_cast<std::size_t>(std::popcount(units)) == holders.size())
      entry |= 1U << bit;
    else if (units != 0 && holders.size() <= 32)
      entry |= (Var<u32>(static_cast<u32>(units)) >> unit_pos_plane() & 1) << bit;
    else if (units != 0)
      entry |= cast<u32>(Var<u64>(units) >> unit_pos_plane() & 1) << bit;
  }
  return entry;
}

/// Lets each unit take an element from any unit's words.
class Exchange {
public:
  explicit Exchange(const Words& words) : words_(words) {}

  /// The element is in the low bits.
  Var<u32> take(const Holders& holders) {
    std::set<u32> numbers;
    for (const Holder& holder : holders) numbers.insert(holder.word);
    Var<u32> word = fetched(*numbers.begin(), holders);
    const Var<u32> wanted = own_entry(holders, &Holder::word);
    for (const u32 number : numbers)
      if (number != *numbers.begin())
        word = select(wanted == number, fetched(number, holders), word);
    return word >> own_entry(holders, &Holder::shift);
  }

private:
  const Var<u32>& fetched(u32 word, const Holders& holders) {
    std::vector<u32> key{word};
    bool moves = false;
    for (u32 unit = 0; unit < holders.size(); ++unit) {
      key.push_back(holders[unit].unit);
      moves |= holders[unit].word == word && holders[unit].unit != unit;
    }
    if (!moves) return words_[word];
    if (!shuffled_.contains(key))
      shuffled_.emplace(key, plane_shuffle(words_[word], own_entry(holders, &Holder::unit)));
    return shuffled_.at(key);
  }

  const Words& words_;
  std::map<std::vector<u32>, Var<u32>> shuffled_;
};

/// Where a block's elements lie in a plane's words.
struct Layout {
  [[nodiscard]] u32 size() const { return static_cast<u32>(positions.size()) / units; }

  /// A unit that holds the element itself keeps it.
  [[nodiscard]] Holder holder_of(ir::Position at, u32 asker) const {
    const auto own = positions.begin() + std::ptrdiff_t{asker} * size();
    auto found = std::find(own, own + size(), at);
    if (found == own + size()) found = std::ranges::find(positions, at);
    const auto number = static_cast<u32>(found - positions.begin());
    return {number / size(), number % size() / per_word, number % per_word * (32 / per_word)};
  }

  /// As in `CooperativeMma::layouts`.
  std::vector<ir::Position> positions;
  u32 units;
  u32 per_word;
};

/// Brings a block from one layout to another.
class Relayout {
public:
  Relayout(const Layout& from, const Layout& to) : per_word_(to.per_word), elements_(to.size()) {
    for (std::size_t n = 0; n < to.positions.size(); ++n)
      elements_[n % to.size()].push_back(
          from.holder_of(to.positions[n], static_cast<u32>(n / to.size())));
  }

  Words operator()(const Words& words) const {
    const u32 bits = 32 / per_word_;
    Exchange exchange(words);
    Words result(elements_.size() / per_word_);
    for (std::size_t i = 0; i < result.size(); ++i) {
      const auto elements = std::span(elements_).subspan(i * per_word_, per_word_);
      if (is_whole_word(elements)) {
        result[i] = exchange.take(elements[0]);
        continue;
      }
      for (u32 lane = 0; lane < per_word_; ++lane)
        result[i] |= (exchange.take(elements[lane]) & (~0U >> (32 - bits))) << (lane * bits);
    }
    return result;
  }

private:
  [[nodiscard]] bool is_whole_word(std::span<const Holders> elements) const {
    for (u32 lane = 0; lane < per_word_; ++lane) {
      if (!std::ranges::equal(elements[lane], elements[0], [&](Holder own, Holder first) {
            return own.unit == first.unit && own.word == first.word &&
                   own.shift == lane * (32 / per_word_);
          }))
        return false;
    }
    return true;
  }

  u32 per_word_;
  std::vector<Holders> elements_;
};

/// The blocks of a fragment. One is named by its numbers down and across.
class Blocks {
public:
  Blocks(const ir::CooperativeMma& mma, const Fragment& matrix)
      : matrix_(matrix), all_(layout_of(matrix, Where())),
        block_(plane_dim(), matrix.use, mma.shape(matrix.use).row, mma.shape(matrix.use).column,
               mma.element_bytes(matrix.use)),
        ours_(our_layout()),
        theirs_{mma.layout(matrix.use), plane_dim(), 4 / mma.element_bytes(matrix.use)},
        out_(ours_, theirs_) {
    if (matrix.use == MatrixUse::sums) back_.emplace(theirs_, ours_);
  }

  /// Visits the numbers along an axis. A last block may reach past the fragment, and is filled up
  /// with zeros.
  template <class Visit>
  void each(Fragment::Along along, Visit visit) const {
    const bool is_down = along == Fragment::Along::rows;
    const u32 count = (is_down ? all_.rows : all_.columns).count;
    const u32 step = (is_down ? block_.rows : block_.columns).count;
    const u32 looped = matrix_.is_unrolled() || count < 2 * step ? 0 : count / step;
    if (looped != 0)
      cube_for (number, range<u32>(0, looped)) visit(Held{0, &number});
    for (u32 number = looped; number * step < count; ++number) visit(Held{number});
  }

  /// In the driver's layout.
  [[nodiscard]] Words read(Held down, Held across) {
    const std::pair key(down.fixed, across.fixed);
    if (known_.contains(key)) return known_.at(key);
    Words words(block_.size() / ours_.per_word);
    for_each_word(down, across, [&](u32 i, const Var<u32>& word) { words[i] = word; });
    if (!matrix_.is_unrolled()) return out_(words);
    return known_.emplace(key, out_(words)).first->second;
  }

  void write(Held down, Held across, const Words& theirs) const {
    const Words words = back_.value()(theirs); // NOLINT(*-optional-access): it is an accumulator
    for_each_word(down, across, [&](u32 i, Var<u32>& word) { word = words[i]; });
  }

private:
  /// A unit's elements are numbered along K first, as its words hold them.
  [[nodiscard]] ir::Position crossing(u32 i) const {
    if (matrix_.use == MatrixUse::right) return {i % block_.rows.count, i / block_.rows.count};
    return {i / block_.columns.count, i % block_.columns.count};
  }

  [[nodiscard]] Layout our_layout() const {
    Layout layout{{}, plane_dim(), matrix_.per_word()};
    for (u32 n = 0; n < layout.units * block_.size(); ++n)
      layout.positions.push_back(block_.position(n / block_.size(), crossing(n % block_.size())));
    return layout;
  }

  template <class Visit>
  void for_each_word(Held down, Held across, Visit visit) const {
    const auto first = [](Held number, u32 step) -> std::optional<Var<u32>> {
      if (number.counter == nullptr) return std::nullopt;
      return Var<u32>(*number.counter * step);
    };
    const auto top = first(down, block_.rows.count);
    const auto left = first(across, block_.columns.count);
    for (u32 i = 0; i < block_.size(); i += ours_.per_word) {
      const Held row{down.fixed * block_.rows.count + crossing(i).row, top ? &*top : nullptr};
      const Held column{across.fixed * block_.columns.count + crossing(i).column,
                        left ? &*left : nullptr};
      if (row.fixed < all_.rows.count && column.fixed < all_.columns.count)
        visit(i / ours_.per_word, *matrix_.bits({row, column}).low);
    }
  }

  const Fragment& matrix_;
  ir::FragmentLayout all_;
  ir::FragmentLayout block_;
  Layout ours_;
  Layout theirs_;
  Relayout out_;
  std::optional<Relayout> back_;
  std::map<std::pair<u32, u32>, Words> known_;
};

} // namespace

void multiply_cooperatively(const ir::CooperativeMma& mma, const Fragment& left,
                            const Fragment& right, const Fragment& sums) {
  using enum Fragment::Along;
  Blocks a(mma, left);
  Blocks b(mma, right);
  Blocks c(mma, sums);
  c.each(rows, [&](Held y) {
    c.each(columns, [&](Held x) {
      const Words block = c.read(y, x);
      a.each(columns, [&](Held k) {
        const Words from_left = a.read(y, k);
        const Words from_right = b.read(k, x);
        builder::cooperative_mma(mma.operand, slots_of_all(from_left), slots_of_all(from_right),
                                 slots_of_all(block), Where());
      });
      c.write(y, x, block);
    });
  });
}

} // namespace cube::detail
