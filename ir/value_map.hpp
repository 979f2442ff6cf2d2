#pragma once

#include "ir/dialect.hpp"

#include <llvm/ADT/DenseSet.h>

namespace cube::ir {

/// Hashes a value as its address. Values that were made together then share a part of the table,
/// which a walk over a large kernel finds in the cache; upstream's hash scatters them.
struct ByAddress : llvm::DenseMapInfo<Value> {
  // NOLINTNEXTLINE(readability-identifier-naming): DenseMap's name
  static unsigned getHashValue(Value value) {
    return static_cast<unsigned>(std::bit_cast<uintptr_t>(value.getAsOpaquePointer()) >> 6U);
  }
};

template <class T>
using ValueMap = llvm::DenseMap<Value, T, ByAddress>;
using ValueSet = llvm::DenseSet<Value, ByAddress>;

} // namespace cube::ir
