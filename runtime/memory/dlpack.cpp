#include "runtime/devices/backend.hpp"

#include <cube/runtime/dlpack.hpp>

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
/// Debian 12's header is from before DLPack 1, which added this.
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace cube {
namespace {

using std::to_string;

constexpr u64 read_only_flag = 1;
/// Each element of under 8 bits has a byte of its own.
constexpr u64 padded_flag = 4;
constexpr u8 fp4_code = 17;

struct KnownType {
  DType type;
  DLDataType described;
};

/// Codes from 6 on are newer than some headers. Our `e4m3` is DLPack's `e4m3fn`.
constexpr auto types = std::to_array<KnownType>({{DType::i8, {kDLInt, 8, 1}},
                                                 {DType::i16, {kDLInt, 16, 1}},
                                                 {DType::i32, {kDLInt, 32, 1}},
                                                 {DType::i64, {kDLInt, 64, 1}},
                                                 {DType::u8, {kDLUInt, 8, 1}},
                                                 {DType::u16, {kDLUInt, 16, 1}},
                                                 {DType::u32, {kDLUInt, 32, 1}},
                                                 {DType::u64, {kDLUInt, 64, 1}},
                                                 {DType::f16, {kDLFloat, 16, 1}},
                                                 {DType::f32, {kDLFloat, 32, 1}},
                                                 {DType::f64, {kDLFloat, 64, 1}},
                                                 {DType::bf16, {kDLBfloat, 16, 1}},
                                                 {DType::boolean, {6, 8, 1}},
                                                 {DType::e4m3, {10, 8, 1}},
                                                 {DType::e5m2, {12, 8, 1}},
                                                 {DType::ue8m0, {14, 8, 1}},
                                                 {DType::e2m1x2, {fp4_code, 4, 2}}});

DType dtype_for(DLDataType given) {
  for (const auto& [type, known] : types) {
    if (known.code == given.code && known.bits == given.bits && known.lanes == given.lanes)
      return type;
  }
  throw Error("cube has no element for DLPack's type of code " + to_string(given.code) + ", " +
              to_string(given.bits) + " bits and " + to_string(given.lanes) +
              " lanes; view the tensor as integers");
}

std::string name_for(const DLDevice& device) {
  constexpr int cuda_managed = 13;
  // A newer producer may name a kind that this header's enumeration cannot hold.
  int kind = 0;
  std::memcpy(&kind, &device.device_type, sizeof kind);
  if (kind == kDLCPU || kind == kDLCUDAHost) return "cpu";
  if (kind == kDLCUDA || kind == cuda_managed) return "cuda:" + to_string(device.device_id);
  throw Error("cube takes DLPack tensors of the CPU and of CUDA, not of device type " +
              to_string(kind));
}

/// Turns a layout of single fp4 values into one of their pairs.
void halve(Shape& shape, Shape& strides) {
  bool has_pairs = !shape.empty() && shape.back() % 2 == 0 && strides.back() == 1;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    has_pairs &= strides[axis] % 2 == 0 || shape[axis] == 1;
    strides[axis] /= 2;
  }
  if (!has_pairs)
    throw Error("cube holds fp4 in pairs, so each row must be contiguous and fill whole bytes");
  shape.back() /= 2;
}

template <class Managed>
std::shared_ptr<Managed> owned(Managed* tensor) {
  if (tensor == nullptr) throw Error("from_dlpack was given a null pointer");
  return {tensor, [](Managed* old) {
            if (old->deleter != nullptr) old->deleter(old);
          }};
}

/// What an exported tensor's fields point to.
template <class Managed>
struct Share {
  Managed managed{}; // NOLINT(*-enum-default-initialization): the device is set later
  detail::Memory memory;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

template <class Managed>
Managed* shared(detail::Exported& tensor) {
  const auto* known = std::ranges::find(types, tensor.type, &KnownType::type);
  if (known == types.end()) throw Error("DLPack has no " + std::string(name_of(tensor.type)));
  const std::string name = tensor.memory.device != nullptr ? tensor.memory.device->name : "cpu";
  const DLDevice device = name.starts_with("cuda:") ? DLDevice{kDLCUDA, std::stoi(name.substr(5))}
                                                    : DLDevice{kDLCPU, 0};
  auto* share = new Share<Managed>{.memory = std::move(tensor.memory),
                                   .shape = {tensor.shape.begin(), tensor.shape.end()},
                                   .strides = {tensor.strides.begin(), tensor.strides.end()}};
  const bool is_empty = std::ranges::count(tensor.shape, 0U) != 0;
  share->managed.manager_ctx = share;
  share->managed.deleter = [](Managed* self) {
    delete static_cast<Share<Managed>*>(self->manager_ctx);
  };
  share->managed.dl_tensor = {.data = is_empty ? nullptr : tensor.first,
                              .device = device,
                              .ndim = static_cast<int>(share->shape.size()),
                              .dtype = known->described,
                              .shape = share->shape.data(),
                              .strides = share->strides.data(),
                              .byte_offset = 0};
  return &share->managed;
}

} // namespace

struct detail::Importer {
  static ImportedTensor import(std::shared_ptr<const void> owner, const DLTensor& tensor,
                               u64 flags) {
    const bool is_fp4 = tensor.dtype.code == fp4_code && tensor.dtype.bits == 4;
    if (is_fp4 && (flags & padded_flag) != 0)
      throw Error("cube holds fp4 in pairs, and this tensor pads each to a byte; view it as u8");
    if (!is_fp4 || tensor.dtype.lanes != 1) return import_elements(std::move(owner), tensor, flags);
    DLTensor pairs = tensor;
    pairs.dtype.lanes = 2;
    ImportedTensor result = import_elements(std::move(owner), pairs, flags);
    halve(result.shape_, result.strides_);
    return result;
  }

  static ImportedTensor import_elements(std::shared_ptr<const void> owner, const DLTensor& tensor,
                                        u64 flags) {
    ImportedTensor result;
    result.owner_ = std::move(owner);
    result.type_ = dtype_for(tensor.dtype);
    result.device_ = name_for(tensor.device);
    result.first_ = std::bit_cast<u64>(tensor.data) + tensor.byte_offset;
    result.first_.is_const = (flags & read_only_flag) != 0;
    if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr))
      throw Error("this DLPack tensor has no shape");
    for (const int64_t extent : std::span(tensor.shape, static_cast<std::size_t>(tensor.ndim))) {
      if (extent < 0) throw Error("this DLPack tensor has an extent of " + std::to_string(extent));
      result.shape_.push_back(static_cast<std::size_t>(extent));
    }
    const Strided row_major(result.shape_, std::nullopt, SIZE_MAX);
    result.strides_ = row_major.strides;
    if (tensor.strides == nullptr || row_major.size == 0) return result;
    for (std::size_t axis = 0; axis < result.shape_.size(); ++axis) {
      // Producers put anything in the stride of an axis of one element.
      if (result.shape_[axis] == 1) continue;
      if (tensor.strides[axis] < 0)
        throw Error("cube's tensors have no negative strides; pass a contiguous copy");
      result.strides_[axis] = static_cast<std::size_t>(tensor.strides[axis]);
    }
    return result;
  }
};

void ImportedTensor::check_type(DType wanted) const {
  if (wanted == type_) return;
  throw Error("this tensor holds " + std::string(name_of(type_)) + ", not " +
              std::string(name_of(wanted)) + "; convert it, or dispatch on its dtype()");
}

ImportedTensor from_dlpack(DLManagedTensorVersioned* tensor) {
  auto owner = owned(tensor);
  if (tensor->version.major != 1)
    throw Error("cube reads DLPack 1, not " + to_string(tensor->version.major));
  return detail::Importer::import(std::move(owner), tensor->dl_tensor, tensor->flags);
}

ImportedTensor from_dlpack(DLManagedTensor* tensor) {
  auto owner = owned(tensor);
  return detail::Importer::import(std::move(owner), tensor->dl_tensor, 0);
}

void detail::wrap(Exported tensor, DLManagedTensorVersioned*& result) {
  const u64 flags = tensor.memory.is_read_only ? read_only_flag : 0;
  result = shared<DLManagedTensorVersioned>(tensor);
  result->version = {1, 1};
  result->flags = flags;
}

void detail::wrap(Exported tensor, DLManagedTensor*& result) {
  if (tensor.memory.is_read_only)
    throw Error("a DLManagedTensor cannot be read-only; export a DLManagedTensorVersioned");
  result = shared<DLManagedTensor>(tensor);
}

} // namespace cube
