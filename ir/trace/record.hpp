#pragma once

// How each function of the builder is called: for a tracer to emit, or for a replay to compare.

#include "ir/trace/replay.hpp"
#include "ir/trace/tracer.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {

inline Transcript::Answer to_answer(u32 number) { return {number}; }
inline Transcript::Answer to_answer(Slot slot) { return {slot.index}; }
inline Transcript::Answer to_answer(const detail::SliceSlots& slice) {
  return {slice.memory.index, slice.offset.index, slice.length.index};
}

template <class Result>
Result from_answer(const Transcript::Answer& answer, u32 trace) {
  if constexpr (std::is_same_v<Result, detail::SliceSlots>) {
    return {{answer[0], trace}, {answer[1], trace}, {answer[2], trace}};
  } else if constexpr (std::is_same_v<Result, Slot>) {
    return {answer[0], trace};
  } else {
    return static_cast<Result>(answer[0]);
  }
}

/// Gives `emit(tracer)` and notes it in the transcript, or gives what the transcript noted. `call`
/// has all that the result depends on.
template <class Emit, class Result = std::invoke_result_t<Emit, Tracer&>>
Result record(Signature call, const Emit& emit) {
  // Each function has an `Emit` of its own, and so an address.
  static char function = 0;
  call.add(std::bit_cast<uintptr_t>(&function));
  if (Replay* replay = listeners().second) {
    call.add(replay->fast_math);
    return from_answer<Result>(replay->expect(call), replay->transcript().serial);
  }
  Tracer& tracer = Tracer::at(call.where);
  if (tracer.is_emitting) return emit(tracer);
  call.add(tracer.fast_math);
  const llvm::SaveAndRestore emitting(tracer.is_emitting, true);
  if constexpr (std::is_void_v<Result>) {
    emit(tracer);
    tracer.note(call, {});
  } else {
    const Result result = emit(tracer);
    tracer.note(call, to_answer(result));
    return result;
  }
}

/// What the kernel that this thread traces or replays is specialized on.
inline const Specialization& specialization_at(Where where) {
  const Replay* replay = listeners().second;
  return replay != nullptr ? replay->transcript().specialization
                           : Tracer::at(where).specialization();
}

} // namespace cube::ir
