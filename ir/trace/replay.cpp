#include "ir/trace/replay.hpp"
#include "ir/errors.hpp"
#include "ir/float_mode.hpp"
#include "ir/trace/trace.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/Support/FormatVariadic.h>

namespace cube::ir {
namespace {

using cube::detail::Construct;
using cube::detail::Where;

/// Ends a replay early. It is no `std::exception`, so that the kernel's own handlers let it by.
struct Strayed {};

/// The extra runs are a prime number, so that state which cycles does not end where it started.
constexpr u64 most_runs = 1 + 1031;
/// A host counter in a loop's condition changes no call until the condition turns false.
constexpr u64 host_loop_runs = 4096;
/// A host counter that is compared with a number shows only after that many runs.
constexpr std::array<u64, 12> exact_runs{2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 32, 64};
/// About the calls that the longest repeat at one depth may add.
constexpr u64 repeat_budget = 30'000;
/// The same for the probes at one depth that try exact counts.
constexpr u64 count_budget = 20'000;

/// The bodies at one depth.
struct Level {
  u32 constructs = 0;
  bool has_optional_body = false;
  u64 calls_in_loops = 0;
};

std::vector<Level> levels_of(const Transcript& transcript) {
  std::vector<Level> levels;
  for (const Transcript::Body& body : transcript.bodies) {
    if (body.depth == levels.size()) levels.emplace_back();
    Level& level = levels[body.depth];
    level.constructs = body.number + 1;
    level.has_optional_body |= body.fewest_runs == 0;
    if (body.most_runs > 1) level.calls_in_loops += body.last_call + 1 - body.first_call;
  }
  return levels;
}

void add_repeats(std::vector<Probe>& probes, u32 depth, const Level& level, u64 calls) {
  const u64 longest = std::clamp<u64>(repeat_budget / level.calls_in_loops & ~u64{1}, 2, most_runs);
  probes.push_back({.kind = Probe::Kind::repeat,
                    .depth = depth,
                    .runs = longest,
                    .host_loop_runs = longest >= exact_runs.back() ? host_loop_runs : 1});
  u64 spent = 0;
  for (const u64 runs : exact_runs) {
    spent += calls + runs * level.calls_in_loops;
    if (spent > count_budget) break;
    probes.push_back({.kind = Probe::Kind::repeat, .depth = depth, .runs = runs});
  }
}

void add_skips(std::vector<Probe>& probes, u32 depth, const Level& level, u64 calls) {
  // Two bodies may undo each other's change, so each pair is also tried one without the other.
  for (u32 mask = 1; mask < 2 * level.constructs; mask *= 2) {
    for (const u32 bits : {0U, mask})
      probes.push_back({.kind = Probe::Kind::skip, .depth = depth, .mask = mask, .bits = bits});
  }
  for (u32 first = 0; first < level.constructs && (first + 1) * calls <= count_budget; ++first)
    probes.push_back({.kind = Probe::Kind::skip, .depth = depth, .first = first});
}

std::vector<Probe> probes_for(const Transcript& transcript) {
  std::vector<Probe> probes;
  for (const auto [depth, level] : llvm::enumerate(levels_of(transcript))) {
    if (level.calls_in_loops != 0)
      add_repeats(probes, static_cast<u32>(depth), level, transcript.calls.size());
    if (level.has_optional_body)
      add_skips(probes, static_cast<u32>(depth), level, transcript.calls.size());
  }
  return probes;
}

bool skips(const Probe& probe, const Transcript::Body& body) {
  const bool is_chosen = (body.number & probe.mask) == probe.bits && body.number >= probe.first;
  return body.fewest_runs == 0 && is_chosen != (body.construct == Construct::else_body);
}

/// The first body whose probing makes the kernel stray, given that `probe` does.
const Transcript::Body& culprit(const Transcript& transcript, llvm::function_ref<void()> kernel,
                                Probe probe) {
  const auto numbers = llvm::seq<u32>(0, static_cast<u32>(transcript.bodies.size()));
  const u32 number = *llvm::partition_point(numbers, [&](u32 last) {
    probe.limit = last + 1;
    return last + 1 < numbers.size() && !Replay(transcript, probe).run(kernel);
  });
  const Transcript::Body* found = &transcript.bodies.front();
  for (const Transcript::Body& body : transcript.bodies) {
    if (body.depth == probe.depth && body.number <= number &&
        (probe.kind == Probe::Kind::skip ? skips(probe, body) : body.most_runs > 1))
      found = &body;
  }
  return *found;
}

[[noreturn]] void refuse(const Transcript& transcript, Where where, const std::string& message) {
  throw Error(located(transcript.specialization.title, where.file_name(), where.line(), message));
}

} // namespace

std::pair<Tracer*, Replay*>& listeners() {
  static thread_local std::pair<Tracer*, Replay*> current;
  return current;
}

Replay::Replay(const Transcript& transcript, const Probe& probe)
    : transcript_(transcript), probe_(probe), outer_(std::exchange(listeners(), {nullptr, this})) {}

Replay::~Replay() { listeners() = outer_; }

std::optional<Where> Replay::run(llvm::function_ref<void()> kernel) {
  try {
    kernel();
  } catch (...) {
    // A thread that is cancelled unwinds with no C++ exception.
    if (!std::current_exception()) throw;
    stray();
  }
  const auto& calls = transcript_.calls;
  while (!has_strayed_ && next_ < calls.size() && calls[next_].is_copy) ++next_;
  if (!has_strayed_ && next_ == calls.size()) return std::nullopt;
  return calls.empty() ? Where() : calls[std::min(next_, calls.size() - 1)].where;
}

void Replay::stray() noexcept { has_strayed_ = true; }

bool Replay::matches(size_t at, const Signature& call) const {
  return transcript_.calls[at].hash == call.hash &&
         llvm::equal(transcript_.slots_of(at), call.slots, [&](u32 written, u32 given) {
           return written == given || originals_.lookup_or(written, written) == given;
         });
}

void Replay::pass_copy(size_t at) {
  for (const auto [copy, original] :
       llvm::zip(transcript_.calls[at].answer, transcript_.slots_of(at))) {
    const u32 first = originals_.lookup_or(original, original);
    originals_[copy] = first;
  }
}

// A `std::vector` that a body fills copies its elements when it grows, and has the room next time.
// So a copy may be missing on either side.
Transcript::Answer Replay::expect(const Signature& call) {
  const auto& calls = transcript_.calls;
  for (size_t at = next_; !has_strayed_ && at < calls.size(); ++at) {
    if (matches(at, call)) {
      next_ = at + 1;
      if (calls[at].is_copy && !originals_.empty()) {
        for (size_t i = 0; i < call.slots.size(); ++i) originals_.erase(calls[at].answer.at(i));
      }
      return calls[at].answer;
    }
    if (!calls[at].is_copy) break;
    pass_copy(at);
  }
  if (has_strayed_ || !call.is_copy) {
    stray();
    throw Strayed(); // NOLINT(hicpp-exception-baseclass)
  }
  Transcript::Answer same{};
  llvm::copy(call.slots, same.begin());
  return same;
}

bool Replay::is_probed(const Transcript::Body& body, Probe::Kind kind) const {
  return probe_.kind == kind && body.depth == probe_.depth && body.number < probe_.limit;
}

bool Replay::enter(u32 body) {
  const Transcript::Body& entered = transcript_.bodies[body];
  if (!is_probed(entered, Probe::Kind::skip) || !skips(probe_, entered)) return true;
  next_ = entered.last_call;
  return false;
}

bool Replay::repeat(u32 body) {
  const Transcript::Body& left = transcript_.bodies[body];
  if (left.most_runs <= 1 || !is_probed(left, Probe::Kind::repeat)) return false;
  const u64 runs = std::max(probe_.runs, left.is_host_loop ? probe_.host_loop_runs : 1);
  if (++runs_[body] >= std::min(left.most_runs, runs)) return false;
  next_ = left.first_call;
  return true;
}

bool is_unchanged(const Transcript& transcript, llvm::function_ref<void()> kernel) {
  const cube::detail::DefaultFloatMode mode;
  return !Replay(transcript, {}).run(kernel);
}

void check_unchanged(const Transcript& transcript, llvm::function_ref<void()> kernel) {
  const cube::detail::DefaultFloatMode mode;
  if (const std::optional<Where> where = Replay(transcript, {}).run(kernel)) {
    refuse(transcript, *where,
           "the code here differs from one trace to the next, so it depends on host state that is "
           "not an argument, such as a global or a static variable; pass that as a Var or Comptime "
           "parameter");
  }
}

void check_host_state(const Transcript& transcript, llvm::function_ref<void()> kernel) {
  check_unchanged(transcript, kernel);
  for (const Probe& probe : probes_for(transcript)) {
    const std::optional<Where> seen = Replay(transcript, probe).run(kernel);
    if (!seen) continue;
    check_unchanged(transcript, kernel);
    const Transcript::Body& body = culprit(transcript, kernel, probe);
    const bool repeats = probe.kind == Probe::Kind::repeat;
    const std::string near =
        seen->line() == body.where.line() || seen->line() == 0
            ? ""
            : llvm::formatv(", near {0}:{1}", seen->file_name(), seen->line()).str();
    refuse(transcript, body.where,
           llvm::formatv("this {0} changes a host variable that is read later{1}, but host code "
                         "runs while tracing, {2}; make the variable a Var{3}",
                         macro_of(body.construct), near,
                         repeats ? "not in each iteration" : "whether or not a unit gets there",
                         repeats
                             ? ", swap values instead of pointers or vectors, or use a plain loop"
                             : ", or declare it inside the body"));
  }
}

} // namespace cube::ir
