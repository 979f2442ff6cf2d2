#pragma once

#include <cube/runtime/device.hpp>
#include <cube/runtime/grid.hpp>

#include <span>

namespace cube::detail {

class Program;
struct Track;

/// A set of one device's streams. Each has a bit, and those past the first 63 share the last.
using Streams = u64;
inline constexpr unsigned shared_stream_bit = 63;

/// A point in a queue's work.
class Marker {
public:
  virtual ~Marker() = default;

  virtual void sync() const = 0;
  [[nodiscard]] virtual bool is_reached() const = 0;
  /// Both are of one device, and have been reached.
  [[nodiscard]] virtual double seconds_since(const Marker& earlier) const = 0;
};

class Queue {
public:
  explicit Queue(Backend& owner) : device(owner) {}
  virtual ~Queue() = default;

  /// These three have finished when they return.
  virtual void write(u64 address, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, u64 address, std::size_t bytes) = 0;
  virtual void clear(u64 address, std::size_t bytes) = 0;

  virtual void copy(u64 to, u64 from, std::size_t bytes) = 0;
  /// Runs a grid that is not empty. Each argument is in the low bytes of a slot.
  virtual void launch(const Program& program, const Grid& grid, std::span<u64> slots) = 0;
  /// The defaults of these are for a device whose work has finished when it is given.
  virtual void wait_for(Queue& /*other*/) {}
  virtual void wait_for(const Marker& /*marker*/) {}
  virtual std::shared_ptr<Marker> record();
  virtual void sync() {}

  /// The driver's own stream, if users can have it.
  [[nodiscard]] virtual void* handle() const { return nullptr; }
  /// Whether the owner of a borrowed stream is capturing it in a graph.
  [[nodiscard]] virtual bool is_captured() const { return false; }
  /// Lets that graph keep the memory alive.
  virtual void hold(const Memory& /*memory*/) {}

  Backend& device;
  /// Its place in `Streams`.
  unsigned bit = shared_stream_bit;
  bool is_borrowed = false;
  Track* track = nullptr;
};

} // namespace cube::detail
