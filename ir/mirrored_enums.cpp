// The public headers cannot include the dialect, so they repeat some of its enums. The tracer casts
// one to the other.

#include "ir/dialect.hpp"

#include <cube/ir/builder.hpp>

namespace {

namespace ir = cube::ir;
using namespace cube::detail;
using cube::MatrixUse;

/// Whether the two lists have the same numbers, and the second is a whole enum.
template <class Public, class Generated, std::size_t Count>
constexpr bool agree(unsigned last, std::array<Public, Count> ours,
                     std::array<Generated, Count> generated) {
  return Count == last + 1 && std::ranges::equal(ours, generated, [](Public a, Generated b) {
           return static_cast<unsigned>(a) == static_cast<unsigned>(b);
         });
}

static_assert(agree(ir::getMaxEnumValForCombiner(),
                    std::array{Reduction::sum, Reduction::product, Reduction::min, Reduction::max,
                               Reduction::all, Reduction::any},
                    std::array{ir::Combiner::add, ir::Combiner::mul, ir::Combiner::min,
                               ir::Combiner::max, ir::Combiner::all, ir::Combiner::any}));
static_assert(agree(ir::getMaxEnumValForAxis(), std::array{Axis::x, Axis::y, Axis::z, Axis::all},
                    std::array{ir::Axis::x, ir::Axis::y, ir::Axis::z, ir::Axis::all}));
static_assert(agree(ir::getMaxEnumValForExit(),
                    std::array{Exit::iteration, Exit::loop, Exit::kernel, Exit::function},
                    std::array{ir::Exit::iteration, ir::Exit::loop, ir::Exit::kernel,
                               ir::Exit::function}));
static_assert(agree(ir::getMaxEnumValForSync(), std::array{Sync::plane, Sync::cube, Sync::storage},
                    std::array{ir::Sync::plane, ir::Sync::cube, ir::Sync::storage}));
static_assert(agree(ir::getMaxEnumValForScan(),
                    std::array{Scan::total, Scan::inclusive, Scan::exclusive},
                    std::array{ir::Scan::total, ir::Scan::inclusive, ir::Scan::exclusive}));
static_assert(agree(ir::getMaxEnumValForUpdate(),
                    std::array{Update::load, Update::store, Update::swap, Update::compare_exchange,
                               Update::add, Update::sub, Update::min, Update::max, Update::bit_and,
                               Update::bit_or, Update::bit_xor},
                    std::array{ir::Update::load, ir::Update::store, ir::Update::swap,
                               ir::Update::compare_exchange, ir::Update::add, ir::Update::sub,
                               ir::Update::min, ir::Update::max, ir::Update::bit_and,
                               ir::Update::bit_or, ir::Update::bit_xor}));
static_assert(agree(ir::getMaxEnumValForFragmentUse(),
                    std::array{MatrixUse::left, MatrixUse::right, MatrixUse::sums},
                    std::array{ir::FragmentUse::left, ir::FragmentUse::right,
                               ir::FragmentUse::accumulator}));

} // namespace
