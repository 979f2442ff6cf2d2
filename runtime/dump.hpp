#pragma once

#include "codegen/compile.hpp"

#include <filesystem>

namespace cube::detail {

/// Writes the stages of one kernel into a folder of their own under `CUBE_DUMP`.
class Dump {
public:
  /// `entry` is an identifier, so it is safe as a folder's name.
  Dump(std::string entry, std::string target);

  [[nodiscard]] bool is_on() const { return !root_.empty(); }
  void write(const ir::Stage& stage);

private:
  std::filesystem::path root_;
  std::string name_;
  std::filesystem::path folder_;
  unsigned written_ = 0;
};

} // namespace cube::detail
