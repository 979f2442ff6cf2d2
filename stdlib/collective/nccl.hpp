#pragma once

#include <cube/collective.hpp>

namespace cube::detail {

/// A communicator of NCCL, which is loaded when the first is made.
class Nccl {
public:
  /// All ranks call it. Gives null on all, and the `cause`, unless all can use NCCL.
  static std::shared_ptr<const Nccl> connect(const Device& device, const Transport& transport,
                                             std::string& cause);

  Nccl(const Device& device, std::shared_ptr<void> handle)
      : device_(device), handle_(std::move(handle)) {}

  /// Gives false for a type that it does not sum as `reduce` would.
  [[nodiscard]] bool sum(const Stream& stream, const Buffer<u8>& bytes, DType type) const;
  void all_gather(const Stream& stream, const Buffer<u8>& own, const Buffer<u8>& all) const;
  void broadcast(const Stream& stream, const Buffer<u8>& bytes, u32 root) const;

private:
  [[nodiscard]] void* handle_of(const Stream& stream) const;

  Device device_;
  std::shared_ptr<void> handle_;
};

} // namespace cube::detail
