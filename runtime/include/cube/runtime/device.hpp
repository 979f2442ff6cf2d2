#pragma once

#include <cube/ir/features.hpp>
#include <cube/runtime/buffer.hpp>

#include <initializer_list>
#include <string>

namespace cube {
namespace detail {
class Marker;
class Queue;
} // namespace detail

/// The kind of machine that code is generated for: `"host"`, `"sm_90a"`, `"spirv"`, ...
struct Target {
  std::string name;
};

/// A point in a stream's work, with the time at which the device reached it.
class CUBE_API Event {
public:
  /// Waits until the device has reached it. Throws if an assertion has failed on the device.
  void sync() const;
  /// Waits for both events, which must be of one device, and gives the device's time between them.
  [[nodiscard]] double seconds_since(const Event& earlier) const;

private:
  friend class Stream;
  Event(detail::Backend& device, std::shared_ptr<const detail::Marker> marker)
      : device_(&device), marker_(std::move(marker)) {}

  detail::Backend* device_;
  std::shared_ptr<const detail::Marker> marker_;
};

/// Work that runs in order. Work on different streams may run at the same time.
class CUBE_API Stream {
public:
  explicit Stream(std::shared_ptr<detail::Queue> queue) : queue_(std::move(queue)) {}

  [[nodiscard]] Device device() const;
  /// Waits for the stream's work. Throws if an assertion has failed on the device.
  void sync() const;
  /// Makes later work on this stream wait for what `other` has been given so far.
  void wait_for(const Stream& other) const;
  /// The point after the work that this stream has been given so far.
  [[nodiscard]] Event record() const;

  /// `size` elements with unspecified values, for work on this stream alone. Once the buffer is
  /// dropped, the stream uses its memory again without waiting.
  template <class T>
  [[nodiscard]] Buffer<T> scratch(std::size_t size) const {
    return Buffer<T>(lend(size, sizeof(T)));
  }

  /// Copies between buffers of one size that do not overlap.
  template <class T>
  void copy(const Buffer<T>& from, const Buffer<T>& to) const {
    copy_bytes(memory_of(from), memory_of(to));
  }

private:
  friend detail::Queue& queue_of(const Stream& stream) { return *stream.queue_; }

  [[nodiscard]] detail::Memory lend(std::size_t count, std::size_t element_bytes) const;
  void copy_bytes(const detail::Memory& from, const detail::Memory& to) const;

  std::shared_ptr<detail::Queue> queue_;
};

/// A handle to a GPU or to the CPU. A device, once open, stays open, and all threads may use it.
class CUBE_API Device {
public:
  /// The device that `CUBE_DEVICE` names, else the fastest one present.
  static Device open();
  /// `"cpu"`, `"cuda"`, `"cuda:N"`, `"vulkan"`, `"vulkan:N"`, or the interpreter that finds bugs in
  /// kernels: `"check"`, or
  /// `"check:N"` for planes of `N` units.
  static Device open(std::string_view name);
  /// The names of the devices present, fastest first, without `check`.
  static std::vector<std::string> available();

  explicit Device(detail::Backend& backend) : backend_(&backend) {}
  bool operator==(const Device&) const = default;

  /// The name that opens it, such as `"cuda:0"`.
  [[nodiscard]] const std::string& name() const;
  /// The hardware's own name.
  [[nodiscard]] const std::string& model() const;
  [[nodiscard]] Target target() const;
  /// A kernel reads the same with `features()`.
  [[nodiscard]] const Features& features() const;

  /// The default stream. A device stands for it wherever a stream is asked for.
  [[nodiscard]] const Stream& stream() const;
  operator const Stream&() const { return stream(); }
  [[nodiscard]] Stream create_stream() const;
  /// Waits for the work on all streams. Throws if an assertion has failed.
  void sync() const;

  /// `size` elements with unspecified values.
  template <class T>
  [[nodiscard]] Buffer<T> empty(std::size_t size) const {
    static_assert(!is_vector<T>, "allocate scalars, then call vectorized(width)");
    return Buffer<T>(allocate(size, sizeof(T), Contents::any, nullptr));
  }

  template <class T>
  [[nodiscard]] Buffer<T> zeros(std::size_t size) const {
    static_assert(!is_vector<T>, "allocate scalars, then call vectorized(width)");
    return Buffer<T>(allocate(size, sizeof(T), Contents::zeros, nullptr));
  }

  template <class R, class T = std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>>
  [[nodiscard]] Buffer<T> upload(const R& values) const {
    return detail::with_contiguous<T>(values, [&](const void* data, std::size_t count) {
      return Buffer<T>(allocate(count, sizeof(T), Contents::copied, data));
    });
  }

  template <class T>
  [[nodiscard]] Buffer<T> upload(std::initializer_list<T> values) const {
    return upload<std::initializer_list<T>, T>(values);
  }

private:
  friend Stream;
  enum class Contents : u8 { any, zeros, copied };

  /// The contents are in place, for every stream, when this returns.
  detail::Memory allocate(std::size_t count, std::size_t element_bytes, Contents contents,
                          const void* data) const;

  detail::Backend* backend_;
};

} // namespace cube
