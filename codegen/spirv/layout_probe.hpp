#pragma once

#include "codegen/compile.hpp"

#include <span>

namespace cube::ir {

/// Finds which unit holds which elements of a driver's cooperative matrices. A plane loads matrices
/// whose elements name their rows, and then their columns, and each unit writes out what it got.
class LayoutProbe {
public:
  LayoutProbe(std::vector<CooperativeMma> shapes, unsigned plane_dim)
      : shapes_(std::move(shapes)), plane_dim_(plane_dim) {}

  /// A kernel for one cube, whose argument is the address of its memory.
  [[nodiscard]] Binary kernel() const;
  /// What that memory starts as.
  [[nodiscard]] std::vector<uint32_t> memory() const;
  /// The shapes whose layouts it has shown, with those.
  [[nodiscard]] std::vector<CooperativeMma> read(std::span<const uint32_t> memory) const;

private:
  /// Calls `visit(shape's number, use, axis, first word)` for each load, and gives all their words.
  template <class Visit>
  size_t for_each_load(Visit visit) const;

  std::vector<CooperativeMma> shapes_;
  unsigned plane_dim_;
};

} // namespace cube::ir
