#pragma once

#include <cube/ir/builder.hpp>

#include <llvm/Support/Allocator.h>

#include <cstring>

namespace cube::ir {

/// The storage of the `Var`s that stand for elements. A pointer to one does not reach the next
/// element, so each is followed by slots that say so.
class Places {
public:
  /// The `trace` of those slots.
  static constexpr u32 beside = UINT32_MAX;

  void* allocate(size_t bytes) {
    constexpr size_t gap = 16 * sizeof(cube::detail::Slot);
    void* place = arena_.Allocate(bytes + gap, alignof(cube::detail::Slot));
    return std::memset(place, 0xFF, bytes + gap);
  }

private:
  llvm::BumpPtrAllocator arena_;
};

} // namespace cube::ir
