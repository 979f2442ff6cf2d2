#pragma once

// Whether the arguments of a library call share bytes. Tensors that interleave, as the two halves
// of a matrix's rows do, share none.

#include <cube/core.hpp>

namespace cube::detail {

/// The bytes of a tensor's elements.
struct Region {
  template <class T>
  Region(const Buffer<T>& buffer) : memory(memory_of(buffer)), element_bytes(buffer.size_bytes()) {}
  /// Strides count elements.
  Region(const Buffer<u8>& from, std::size_t size, Shape extents, Shape steps)
      : memory(memory_of(from)), element_bytes(size), shape(std::move(extents)),
        strides(std::move(steps)) {}

  /// It starts with the first element.
  Memory memory;
  std::size_t element_bytes;
  Shape shape;
  Shape strides;
};

/// These are exact, but give true for strides so tangled that a million steps do not settle it.
CUBE_API bool overlap(const Region& a, const Region& b);
CUBE_API bool overlaps_itself(const Region& region);

/// Whether all of `part` lies between the ends of `whole`.
bool encloses(const Region& whole, const Region& part);

/// The buffers that have been bound.
CUBE_API std::vector<Region> regions_of(const Binder& binder);

/// Throws if `output` overlaps `input`. The message is "`call` needs `need`".
void refuse_overlap(const Region& output, const Region& input, const char* call, const char* need);

} // namespace cube::detail
