#pragma once

// What a kernel's C++ told the builder. Running the C++ again against this needs no IR, so it is
// cheap enough to do many times; see replay.hpp.

#include "ir/specialization.hpp"

#include <cube/ir/builder.hpp>

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/SmallVector.h>

namespace cube::ir {

/// The arguments of a call to the builder: its slots, and a hash of all else.
struct Signature {
  template <class... Arguments>
  Signature(cube::detail::Where at, const Arguments&... arguments) : where(at) {
    (add(arguments), ...);
  }

  /// Marks a call whose results are copies of its slots.
  [[nodiscard]] Signature as_copy(bool is = true) && {
    is_copy = is;
    return std::move(*this);
  }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) {
    // Most of a replay's time is spent here, and `llvm::hash_combine` takes several times as long.
    hash = std::rotl((hash ^ static_cast<u64>(value)) * 0x9E37'79B9'7F4A'7C15, 29) + 1;
  }
  void add(std::string_view text) { add(size_t{llvm::hash_value(text)}); }
  void add(cube::detail::Slot slot) {
    add(slot.trace);
    slots.push_back(slot.index);
  }
  void add(const cube::detail::SliceSlots& slice) {
    for (const auto slot : {slice.memory, slice.offset, slice.length}) add(slot);
  }
  void add(const cube::detail::Operand& operand) {
    add(operand.form);
    add(operand.is_promoted);
    add(operand.number.type);
    add(operand.number.bits);
    add(operand.slot.trace);
    if (operand.slot.trace != 0) slots.push_back(operand.slot.index);
  }
  template <std::ranges::range Many>
    requires(!std::is_convertible_v<Many, std::string_view>)
  void add(const Many& many) {
    for (const auto& one : many) add(one);
  }

  cube::detail::Where where;
  u64 hash = 0;
  llvm::SmallVector<u32, 6> slots;
  bool is_copy = false;
};

struct Transcript {
  /// The indices of up to three slots, or a number.
  using Answer = std::array<u32, 3>;

  struct Call {
    u64 hash;
    cube::detail::Where where;
    Answer answer;
    /// Its slots end where the next call's begin.
    u32 first_slot;
    bool is_copy;
  };

  /// The C++ body of a construct.
  struct Body {
    cube::detail::Construct construct;
    cube::detail::Where where;
    u32 depth;
    /// Counts the constructs at this depth. An `else` has the number of its `if`.
    u32 number;
    /// The call that another iteration starts with, and the one that leaves the body.
    u32 first_call;
    u32 last_call = 0;
    /// How often C++ could run it.
    u64 fewest_runs = 0;
    u64 most_runs = 0;
    /// Whether it is a loop whose condition is a host value.
    bool is_host_loop = false;
  };

  [[nodiscard]] llvm::ArrayRef<u32> slots_of(size_t call) const {
    const size_t end = call + 1 < calls.size() ? calls[call + 1].first_slot : slots.size();
    return llvm::ArrayRef(slots).slice(calls[call].first_slot, end - calls[call].first_slot);
  }

  Specialization specialization;
  /// The `trace` of its slots.
  u32 serial = 0;
  std::vector<Call> calls;
  std::vector<u32> slots;
  std::vector<Body> bodies;
};

/// As the user writes it.
const char* macro_of(cube::detail::Construct construct);

} // namespace cube::ir
