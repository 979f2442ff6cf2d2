#pragma once

// Tensors from and to other libraries, without a copy. Nothing here needs DLPack's own header.

#include <cube/runtime/device.hpp>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace cube {
namespace detail {

struct Importer;

struct Exported {
  Memory memory;
  void* first;
  DType type;
  Shape shape;
  Shape strides;
};

CUBE_API void wrap(Exported tensor, DLManagedTensorVersioned*& result);
CUBE_API void wrap(Exported tensor, DLManagedTensor*& result);

} // namespace detail

/// Another library's tensor, whose type is known at run time; see `from_dlpack`.
class CUBE_API ImportedTensor {
public:
  /// The type of its elements.
  [[nodiscard]] DType dtype() const { return type_; }
  /// The extents, outermost first.
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The CPU, or the GPU that holds it.
  [[nodiscard]] Device device() const { return Device::open(device_); }

  /// Throws unless its elements are `T`.
  template <class T>
  [[nodiscard]] TensorBuffer<T> as() const {
    return as<T>(device());
  }
  /// On another device that reaches its memory, as `check` does the CPU's.
  template <class T>
  [[nodiscard]] TensorBuffer<T> as(const Device& on) const {
    check_type(dtype_of<T>);
    return on.borrow<T>(first_, shape_, strides_, owner_);
  }

  /// The same tensor, which no kernel may write.
  [[nodiscard]] ImportedTensor read_only() const {
    ImportedTensor result = *this;
    result.first_.is_const = true;
    return result;
  }

private:
  friend detail::Importer;
  ImportedTensor() = default;

  void check_type(DType wanted) const;

  std::shared_ptr<const void> owner_;
  detail::AnyPointer first_ = nullptr;
  DType type_ = DType::u8;
  Shape shape_;
  Shape strides_;
  std::string device_;
};

/// Takes the tensor over, even if it throws. Its deleter is called once no handle and no work uses
/// it, from a later call of cube's on any thread.
CUBE_API ImportedTensor from_dlpack(DLManagedTensorVersioned* tensor);
CUBE_API ImportedTensor from_dlpack(DLManagedTensor* tensor);

/// A share in the tensor, for a consumer that works on it on `stream`, which is made to wait for
/// it. Work on other streams must have finished before the deleter is called. `Managed` may also be
/// `DLManagedTensor`.
template <class Managed = DLManagedTensorVersioned, class T>
[[nodiscard]] Managed* to_dlpack(const Stream& stream, const TensorBuffer<T>& tensor) {
  Managed* result = nullptr;
  detail::wrap({memory_of(tensor.buffer()), stream.pointer_to(tensor.buffer()), dtype_of<T>,
                tensor.shape(), tensor.strides()},
               result);
  return result;
}

} // namespace cube
