#pragma once

// Compiled kernels on disk.

#include "codegen/compile.hpp"

namespace cube::detail {

class BinaryCache {
public:
  /// For a kernel as it was traced. `loader` tells apart whatever finishes a binary for the target.
  BinaryCache(ir::KernelOp kernel, const ir::TargetInfo& target, std::string_view loader);

  [[nodiscard]] bool is_on() const { return !key_.empty(); }
  [[nodiscard]] std::optional<ir::Binary> load() const;
  void store(const ir::Binary& binary) const;

private:
  std::string key_;
};

} // namespace cube::detail
