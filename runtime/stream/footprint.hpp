#pragma once

#include "runtime/stream/progress.hpp"

#include <cube/runtime/buffer.hpp>

namespace cube::detail {

/// The bytes that one stream has read, or written, each with the last work that did. Past some
/// thousand ranges it also counts the gaps between some.
class Footprint {
public:
  using Number = Progress::Number;

  /// Ranges whose work is no later than `finished` may be forgotten.
  void add(const Memory& memory, Number work, Number finished);
  /// The last work on any of these bytes; 0 if there is none.
  [[nodiscard]] Number last_on(const Memory& memory) const;

private:
  struct Range {
    u64 begin;
    u64 end;
    Number work;
  };

  void make_room(Number finished);

  /// In order, and apart.
  std::vector<Range> ranges_;
};

} // namespace cube::detail
