#pragma once

#include <cube/runtime/buffer.hpp>

namespace cube::detail {

/// While it lasts, it keeps a copy of all memory that this thread's work is about to write.
class TuningSnapshot {
public:
  TuningSnapshot();
  /// Restores.
  ~TuningSnapshot();
  TuningSnapshot(const TuningSnapshot&) = delete;
  TuningSnapshot& operator=(const TuningSnapshot&) = delete;

  /// Waits for the work, and puts back what the memory held.
  void restore();

  /// Lets what has been written stand.
  void accept() { saved_.clear(); }

  /// Whether this thread has one.
  static bool is_on();
  /// These do nothing without a snapshot.
  static void will_write(const Memory& memory);
  /// Notes new memory, which nobody needs restored.
  static void made(const Memory& memory);

private:
  struct Saved {
    Memory original;
    Memory copy;
  };

  TuningSnapshot* outer_;
  std::vector<Saved> saved_;
  std::vector<std::weak_ptr<void>> made_;
};

} // namespace cube::detail
