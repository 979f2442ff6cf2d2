#pragma once

#include "runtime/devices/backend.hpp"

#include <cube/runtime/launch.hpp>

#include <set>

namespace cube::detail {

/// Gathers the kernels that a thread launches on one device, for as long as it lives.
class Inspector {
public:
  explicit Inspector(const Backend& device) : device_(device), outer_(std::exchange(open_, this)) {}
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector() { open_ = outer_; }

  /// Called at each launch.
  template <class Inspect>
  static void note(const Backend& device, const std::shared_ptr<const Program>& program,
                   Inspect inspect) {
    for (Inspector* each = open_; each != nullptr; each = each->outer_) {
      if (&each->device_ == &device && each->seen_.insert(program).second)
        each->kernels.push_back(program->inspected ? Inspection(program->inspected) : inspect());
    }
  }

  /// A graph keeps only its kernels' machine code.
  static void note_replay(const Backend& device,
                          std::span<const std::shared_ptr<const Program>> programs) {
    for (const Inspector* each = open_; each != nullptr; each = each->outer_) {
      const auto is_seen = [&](const auto& program) { return each->seen_.contains(program); };
      if (&each->device_ == &device && !std::ranges::all_of(programs, is_seen))
        throw Error("inspect cannot see into an earlier Graph; inspect the work that it captured");
    }
  }

  std::vector<Inspection> kernels;

private:
  static inline thread_local Inspector* open_ = nullptr;

  const Backend& device_;
  Inspector* outer_;
  std::set<std::shared_ptr<const Program>> seen_;
};

} // namespace cube::detail
