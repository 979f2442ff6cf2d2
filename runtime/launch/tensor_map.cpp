#include <cube/runtime/tensor_map.hpp>

namespace cube::detail {

const char* obstacle_to_map(const Memory& memory, const Shape& shape, const Shape& strides,
                            u32 element_bytes) {
  constexpr std::size_t alignment = 16;
  if (shape.size() < 2 || shape.size() > MappedTensor::max_rank)
    return "it does not have 2 to 5 axes";
  if (shape.back() != 1 && strides.back() != 1) return "its last stride is not 1";
  if (memory.address % alignment != 0) return "it does not start at a multiple of 16 bytes";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 || shape[axis] > INT32_MAX) return "an extent is not from 1 to 2^31 - 1";
    const std::size_t bytes = strides[axis] * element_bytes;
    if (axis + 1 < shape.size() && shape[axis] != 1 &&
        (bytes == 0 || bytes % alignment != 0 || bytes >> 40U != 0))
      return "a stride is not a multiple of 16 bytes from 16 to 2^40";
  }
  return nullptr;
}

MappedTensor map_tensor(const Memory& memory, const Shape& shape, const Shape& strides,
                        u32 element_bytes, u32 rows, u32 columns) {
  if (const char* obstacle = obstacle_to_map(memory, shape, strides, element_bytes)) {
    throw Error("a tensor of shape " + to_string(shape) + " and strides " + to_string(strides) +
                " has no tensor map, because " + obstacle +
                "; copy it so that its last axis is contiguous, and padded to 16 bytes");
  }
  if (rows == 0 || rows > 256 || rows % 8 != 0 || columns == 0 ||
      columns * element_bytes % 16 != 0) {
    throw Error(
        "a tensor map copies 8 to 256 rows in steps of 8, each a multiple of 16 bytes; not " +
        std::to_string(rows) + " x " + std::to_string(columns));
  }
  const auto rank = static_cast<u32>(shape.size());
  MappedTensor map{memory.address,
                   element_bytes,
                   rank,
                   {},
                   {},
                   {panel_bytes_for(columns * element_bytes) / element_bytes, rows, 1, 1, 1}};
  std::reverse_copy(shape.begin(), shape.end(), map.shape.begin());
  for (u32 axis = 1; axis < rank; ++axis)
    map.stride_bytes.at(axis - 1) =
        map.shape.at(axis) == 1 ? 16 : strides[rank - 1 - axis] * element_bytes;
  return map;
}

const char* obstacle_to_places(std::size_t size, const FilterPlaces& places) {
  if (places.padding > 128 || places.stride < 1 || places.stride > 8 || places.count < 1 ||
      places.count > INT32_MAX)
    return "an im2col map has a padding of up to 128, a stride from 1 to 8, and one place or more";
  const std::size_t end = (places.count - 1) * places.stride + 1;
  if (end > size + places.padding + 127 || end + 127 < size + places.padding)
    return "the last place of an im2col map is within 127 of the image's last";
  return nullptr;
}

MappedTensor map_patches(MappedTensor map, const FilterPlaces& down, const FilterPlaces& across) {
  if (map.rank != 4)
    throw Error("an im2col map takes a tensor of images x height x width x channels");
  for (std::size_t i = 0; i < 2; ++i) {
    const FilterPlaces& places = i == 0 ? across : down;
    const u64 size = map.shape.at(1 + i);
    if (const char* obstacle = obstacle_to_places(size, places)) throw Error(obstacle);
    map.lower.at(i) = -static_cast<i32>(places.padding);
    map.upper.at(i) =
        static_cast<i32>((places.count - 1) * places.stride + 1 - places.padding - size);
    map.steps.at(i) = static_cast<u32>(places.stride);
  }
  return map;
}

} // namespace cube::detail
