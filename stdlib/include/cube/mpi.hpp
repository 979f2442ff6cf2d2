#pragma once

// Ranks that MPI connects. A program that includes this links MPI, and initializes it.

#include <cube/collective.hpp>

#include <mpi.h>

namespace cube {
namespace detail {

inline void check_mpi(int result) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error(std::string("MPI failed: ") + text.data());
}

inline int mpi_count(std::size_t bytes) {
  if (bytes > INT32_MAX) throw Error("MPI takes under 2 GiB from each rank; pass slices");
  return static_cast<int>(bytes);
}

} // namespace detail

/// For the ranks of `group`, which must outlive the result.
inline Transport mpi_transport(MPI_Comm group = MPI_COMM_WORLD) {
  int rank = 0;
  int ranks = 0;
  detail::check_mpi(MPI_Comm_rank(group, &rank));
  detail::check_mpi(MPI_Comm_size(group, &ranks));
  return {static_cast<u32>(rank), static_cast<u32>(ranks),
          [group](std::span<const u8> own, std::span<u8> all) {
            const int count = detail::mpi_count(own.size());
            detail::check_mpi(
                MPI_Allgather(own.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, group));
          },
          [group](std::span<u8> bytes, u32 root) {
            detail::check_mpi(MPI_Bcast(bytes.data(), detail::mpi_count(bytes.size()), MPI_BYTE,
                                        static_cast<int>(root), group));
          }};
}

/// The ranks of a machine take its CUDA devices in turn. Without one, or with `CUBE_DEVICE`, it is
/// `Device::open()`. All ranks call it together.
inline Device mpi_device(MPI_Comm group = MPI_COMM_WORLD) {
  MPI_Comm machine = MPI_COMM_NULL;
  int place = 0;
  detail::check_mpi(MPI_Comm_split_type(group, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  MPI_Comm_rank(machine, &place);
  MPI_Comm_free(&machine);
  const char* chosen = std::getenv("CUBE_DEVICE"); // NOLINT(concurrency-mt-unsafe): it only reads
  if (chosen != nullptr && std::string_view(chosen) != "cuda") return Device::open();
  std::vector<std::string> gpus = Device::available();
  std::erase_if(gpus, [](const std::string& name) { return !name.starts_with("cuda"); });
  return gpus.empty() ? Device::open()
                      : Device::open(gpus[static_cast<std::size_t>(place) % gpus.size()]);
}

} // namespace cube
