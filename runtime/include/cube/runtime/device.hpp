#pragma once

#include <cube/ir/features.hpp>
#include <cube/runtime/tensor.hpp>

#include <functional>
#include <initializer_list>
#include <span>
#include <string>

namespace cube {
namespace detail {

class Marker;
class Queue;
class Recording;
struct Handles;
struct Point;

/// A pointer of any type, or an address such as a `CUdeviceptr`.
struct AnyPointer {
  AnyPointer(std::nullptr_t) {}
  AnyPointer(void* pointer) : value(pointer) {}
  AnyPointer(const void* pointer) : value(pointer), is_const(true) {}
  template <std::unsigned_integral I>
    requires(sizeof(I) == sizeof(void*))
  AnyPointer(I address) : value(std::bit_cast<const void*>(address)) {}

  const void* value = nullptr;
  bool is_const = false;
};

} // namespace detail

/// The library's, such as `"0.1.0"`.
CUBE_API std::string_view version();

/// The kind of machine that code is generated for: `"host"`, `"sm_90a"`, `"spirv"`, ...
struct Target {
  /// Such as `sm_90a` or `spirv`.
  std::string name;
};

/// The bytes of a device's buffers, as its pool has rounded them.
struct MemoryUsage {
  /// In buffers that are alive.
  std::size_t used_bytes = 0;
  /// The most that those have been.
  std::size_t peak_bytes = 0;
  /// Of dropped buffers, kept for new ones.
  std::size_t spare_bytes = 0;
};

/// A buffer in the host's memory, which its device reaches without the host's help.
template <class T>
class PinnedBuffer : public Buffer<T> {
public:
  /// The host may touch these only while no work on the buffer is in flight.
  [[nodiscard]] std::span<T> values() const { return {first_, this->size()}; }

private:
  friend class Device;
  PinnedBuffer(detail::Memory memory, void* first)
      : Buffer<T>(std::move(memory)), first_(static_cast<T*>(first)) {}

  T* first_;
};

/// Work that `Stream::capture` has noted. It keeps its buffers alive.
class Graph {
  friend class Stream;
  explicit Graph(std::shared_ptr<const detail::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const detail::Recording> recording_;
};

/// A point in a stream's work, with the time at which the device reached it.
class CUBE_API Event {
public:
  /// Waits until the device has reached it. Throws if an assertion has failed before it.
  void sync() const;
  /// Does not wait.
  [[nodiscard]] bool is_reached() const;
  /// Waits for both events, which must be of one device, and gives the device's time between them.
  [[nodiscard]] double seconds_since(const Event& earlier) const;

private:
  friend class Stream;
  Event(detail::Backend& device, std::shared_ptr<const detail::Point> point,
        std::shared_ptr<const detail::Marker> marker)
      : device_(&device), point_(std::move(point)), marker_(std::move(marker)) {}

  detail::Backend* device_;
  std::shared_ptr<const detail::Point> point_;
  std::shared_ptr<const detail::Marker> marker_;
};

/// Work that runs in order. Work on different streams may run at the same time, unless one writes
/// bytes that the other uses: then the later one waits.
class CUBE_API Stream {
public:
  /// The device that it runs on.
  [[nodiscard]] Device device() const;
  /// Waits for the stream's work. Throws if an assertion has failed in it, or in what it waited
  /// for.
  void sync() const;
  /// Makes later work on this stream wait for what `other` has been given so far.
  void wait_for(const Stream& other) const;
  void wait_for(const Event& event) const;
  /// The point after the work that this stream has been given so far.
  [[nodiscard]] Event record() const;

  /// `size` elements with unspecified values. They may be the memory of a buffer that this stream
  /// is still working on, so their first use on another stream may wait for this one.
  template <class T>
  [[nodiscard]] Buffer<T> empty(std::size_t size) const {
    static_assert(!is_vector<T>, "allocate scalars, then call vectorized(width)");
    return Buffer<T>(allocate(size, sizeof(T)));
  }

  /// Copies between buffers of one size that do not overlap, and returns without waiting. With a
  /// `PinnedBuffer`, that is an upload or a download. One of the two may be on another device; such
  /// a copy waits for both devices, and has finished when it returns.
  template <class T>
  void copy(const Buffer<T>& from, const Buffer<T>& to) const {
    copy_bytes(memory_of(from), memory_of(to));
  }

  /// Notes the launches and copies that `work` gives this stream, with their arguments, and does
  /// not run them. It must not wait for the device.
  [[nodiscard]] Graph capture(const std::function<void()>& work) const;
  /// Runs a graph of this device, on what its buffers hold then.
  void replay(const Graph& graph) const;

  /// The `cudaStream_t` of a stream of a CUDA device.
  [[nodiscard]] void* cuda_handle() const;
  /// The buffer's memory, for other libraries' work on this stream, which counts as writing it.
  /// Keep the buffer until that work has been given. Vulkan refuses.
  template <class T>
  [[nodiscard]] Lane<T>* pointer_to(const Buffer<T>& buffer) const {
    return static_cast<Lane<T>*>(expose(memory_of(buffer)));
  }

private:
  friend class Device;
  friend detail::Handles;
  friend detail::Queue& queue_of(const Stream& stream) { return *stream.queue_; }

  explicit Stream(std::shared_ptr<detail::Queue> queue) : queue_(std::move(queue)) {}

  [[nodiscard]] detail::Memory allocate(std::size_t count, std::size_t element_bytes) const;
  [[nodiscard]] void* expose(const detail::Memory& memory) const;
  void copy_bytes(const detail::Memory& from, const detail::Memory& to) const;

  std::shared_ptr<detail::Queue> queue_;
};

/// A handle to a GPU or to the CPU. A device, once open, stays open, and all threads may use it.
class CUBE_API Device {
public:
  /// The device that `CUBE_DEVICE` names, else the fastest one present.
  static Device open();
  /// `"cpu"`, `"cuda"`, `"cuda:N"`, `"vulkan"`, `"vulkan:N"`, or the interpreter that finds bugs in
  /// kernels: `"check"`, `"check:N"` for planes of `N` units, or `"check:sm_80"` for a GPU's
  /// features.
  static Device open(std::string_view name);
  /// The names of the devices present, fastest first, without `check`.
  static std::vector<std::string> available();

  bool operator==(const Device&) const = default;

  /// The name that opens it, such as `"cuda:0"`.
  [[nodiscard]] const std::string& name() const;
  /// The hardware's own name.
  [[nodiscard]] const std::string& model() const;
  /// What its kernels are compiled for.
  [[nodiscard]] Target target() const;
  /// A kernel reads the same with `features()`.
  [[nodiscard]] const Features& features() const;

  /// The default stream. A device stands for it wherever a stream is asked for.
  [[nodiscard]] const Stream& stream() const;
  /// The default stream.
  operator const Stream&() const { return stream(); }
  /// A new stream, whose work may overlap that of the others.
  [[nodiscard]] Stream create_stream() const;
  /// The caller's `cudaStream_t`, which must outlive the result, and which the caller may capture.
  /// Dropping the last copy waits for its work, so keep one.
  [[nodiscard]] Stream borrow_stream(void* handle) const;
  /// Waits for the work on all streams. Throws if an assertion has failed.
  void sync() const;

  /// `size` elements with unspecified values.
  template <class T>
  [[nodiscard]] Buffer<T> empty(std::size_t size) const {
    return stream().empty<T>(size);
  }

  /// `size` zeros.
  template <class T>
  [[nodiscard]] Buffer<T> zeros(std::size_t size) const {
    static_assert(!is_vector<T>, "allocate scalars, then call vectorized(width)");
    return Buffer<T>(allocate(size, sizeof(T), nullptr));
  }

  /// A new buffer with a copy of these values.
  template <class R, class T = std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>>
  [[nodiscard]] Buffer<T> upload(const R& values) const {
    return detail::with_contiguous<T>(values, [&](const void* data, std::size_t count) {
      return Buffer<T>(allocate(count, sizeof(T), data));
    });
  }

  template <class T>
  [[nodiscard]] Buffer<T> upload(std::initializer_list<T> values) const {
    return upload<std::initializer_list<T>, T>(values);
  }

  /// `size` zeros.
  template <class T>
  [[nodiscard]] PinnedBuffer<T> pinned(std::size_t size) const {
    static_assert(!is_vector<T>, "allocate scalars, then call vectorized(width)");
    auto [memory, first] = allocate_pinned(size, sizeof(T));
    return {std::move(memory), first};
  }

  /// The caller's memory, without a copy: the host's on the CPU, and CUDA's on that GPU. Strides
  /// count elements. A pointer to const makes it read-only. The memory must last until the work on
  /// it has finished; an `owner` is kept that long.
  template <class T>
  [[nodiscard]] TensorBuffer<T> borrow(detail::AnyPointer first, const Shape& shape,
                                       const Shape& strides,
                                       std::shared_ptr<const void> owner = nullptr) const {
    static_assert(!is_vector<T> && !std::is_const_v<T>,
                  "borrow plain scalars; then call vectorized(width), or pass a pointer to const");
    return {Buffer<T>(borrow_memory(first.value, shape, strides, sizeof(T), alignof(T),
                                    first.is_const, std::move(owner))),
            shape, strides};
  }

  /// Row-major.
  template <class T>
  [[nodiscard]] TensorBuffer<T> borrow(detail::AnyPointer first, const Shape& shape) const {
    return borrow<T>(first, shape, detail::Strided(shape, std::nullopt, SIZE_MAX).strides);
  }

  /// Without pinned and borrowed buffers.
  [[nodiscard]] MemoryUsage memory_usage() const;
  /// Waits for the work on all streams, and gives the spare memory back to the system.
  void trim_memory() const;

private:
  friend detail::Handles;
  explicit Device(detail::Backend& backend) : backend_(&backend) {}

  [[nodiscard]] detail::Memory borrow_memory(const void* first, const Shape& shape,
                                             const Shape& strides, std::size_t element_bytes,
                                             std::size_t alignment, bool is_read_only,
                                             std::shared_ptr<const void> owner) const;
  /// Zeros without `data`. The contents are in place, for every stream, when this returns.
  detail::Memory allocate(std::size_t count, std::size_t element_bytes, const void* data) const;
  [[nodiscard]] std::pair<detail::Memory, void*> allocate_pinned(std::size_t count,
                                                                 std::size_t element_bytes) const;

  detail::Backend* backend_;
};

} // namespace cube
