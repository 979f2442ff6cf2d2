#pragma once

#include "codegen/compile.hpp"
#include "runtime/inspect/page.hpp"

#include <chrono>
#include <filesystem>

namespace cube::detail {

/// Writes the stages of one kernel, and its page, into a folder of their own under `CUBE_DUMP`.
class Dump {
public:
  /// Tracing is timed from here.
  Dump();

  [[nodiscard]] bool is_on() const { return !root_.empty(); }
  /// `ir::compile`. If that throws, the page has the stages before.
  ir::Binary compile(ir::KernelOp kernel, const ir::TargetInfo& target, ir::Observer observe);
  /// Writes the page, with what a device has said of the kernel, if it has.
  void finish(const Figures& resources);

private:
  void add(const ir::Stage& stage, const std::string& name);
  void write(const std::string& file, const std::string& text) const;

  std::filesystem::path root_;
  std::filesystem::path folder_;
  Page page_;
  Figures resources_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

} // namespace cube::detail
