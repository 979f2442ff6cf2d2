#pragma once

// A body is traced once, but C++ would run it any number of times. The two agree unless the body
// changes host state that is read later. To find out, the kernel's C++ runs again with some bodies
// skipped or repeated. It gets the answers of its transcript, and must make the same calls.

#include "ir/trace/places.hpp"
#include "ir/trace/transcript.hpp"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLFunctionalExtras.h>

namespace cube::ir {

class Tracer;

/// Which bodies a replay skips or repeats. They are all at one depth.
struct Probe {
  enum class Kind : u8 { plain, skip, repeat };
  Kind kind = Kind::plain;
  u32 depth = 0;
  /// Bodies are skipped if the bits `mask` of their number are `bits`, and it is at least `first`.
  /// An `else` is skipped where its `if` is not.
  u32 mask = 0;
  u32 bits = 0;
  u32 first = 0;
  /// The runs of a loop's body.
  u64 runs = 1;
  /// The same for a loop whose condition is a host value, if that is more.
  u64 host_loop_runs = 1;
  /// Constructs from this number on are left alone.
  u32 limit = UINT32_MAX;
};

class Replay {
public:
  Replay(const Transcript& transcript, const Probe& probe);
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// Runs the kernel. If it strays from the transcript, gives the line where it does.
  std::optional<cube::detail::Where> run(llvm::function_ref<void()> kernel);

  /// The transcript's answer to the next call. Throws if it has another call there.
  Transcript::Answer expect(const Signature& call);
  /// Makes the next call throw.
  void stray() noexcept;

  /// These follow the calls that enter and leave a body, and say whether to run it.
  bool enter(u32 body);
  bool repeat(u32 body);

  [[nodiscard]] const Transcript& transcript() const { return transcript_; }

  Places places;
  bool fast_math = false;
  u32 producer_units = 0;

private:
  [[nodiscard]] bool matches(size_t at, const Signature& call) const;
  void pass_copy(size_t at);
  [[nodiscard]] bool is_probed(const Transcript::Body& body, Probe::Kind kind) const;

  const Transcript& transcript_;
  Probe probe_;
  size_t next_ = 0;
  bool has_strayed_ = false;
  /// The copies that the transcript has and this run did without, and what each is a copy of.
  llvm::DenseMap<u32, u32> originals_;
  llvm::DenseMap<u32, u64> runs_;
  std::pair<Tracer*, Replay*> outer_;
};

/// What this thread's calls to the builder go to. At most one is set.
std::pair<Tracer*, Replay*>& listeners();

/// Throws the `Error` for a kernel whose bodies change host state that is read later.
void check_host_state(const Transcript& transcript, llvm::function_ref<void()> kernel);

} // namespace cube::ir
