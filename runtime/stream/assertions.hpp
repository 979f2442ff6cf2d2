#pragma once

// How a kernel tells the host of a failed assertion. ordering.hpp decides who hears of it.

#include "runtime/stream/progress.hpp"

#include <cube/ir/error.hpp>

#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace cube::detail {

class Backend;

class AssertionError : public Error {
public:
  using Error::Error;
};

/// A kernel's assertions.
struct Assertions {
  std::vector<std::string> texts;
  /// The size of its cubes.
  std::uint32_t units;
};

/// A word of memory that both the host and kernels can reach.
struct SharedWord {
  std::uint64_t* on_host;
  std::uint64_t on_device;
};

/// The `ir::Report` of one kernel's launches on one stream, or in one graph.
class Report {
public:
  Report(Backend& device, std::shared_ptr<const Assertions> of, bool in_graph);
  /// No work may use it any more.
  ~Report();
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  [[nodiscard]] std::uint64_t address() const { return word_.on_device; }
  /// The message of a failure, once.
  [[nodiscard]] std::optional<std::string> take() const;

  std::shared_ptr<const Assertions> assertions;
  bool is_in_graph;

private:
  Backend& device_;
  SharedWord word_{};
};

/// The words that no `Report` has.
struct SpareWords {
  std::mutex mutex;
  std::vector<SharedWord> all;
};

/// How an error names a unit.
std::string unit_name(std::uint64_t cube, std::uint64_t unit);

} // namespace cube::detail
