#pragma once

#include <cube/collective.hpp>

namespace llm {

/// The processes that share a model. In cube-llm-mpi those are MPI's, and in cube-llm it is one.
class Ranks {
public:
  /// An empty name takes the default device.
  explicit Ranks(const std::string& device_name);
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  [[nodiscard]] const cube::Device& device() const { return device_; }
  [[nodiscard]] const cube::Communicator& all() const { return all_; }

private:
  cube::Device device_;
  cube::Communicator all_;
};

} // namespace llm
