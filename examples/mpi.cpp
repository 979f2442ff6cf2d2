// A histogram of data that is spread over MPI's ranks: mpirun -n 2 cube-example-mpi

#include <cube/cube.hpp>

#include <mpi.h>

#include <iostream>

using namespace cube;

constexpr std::size_t samples = 1'000'003;
constexpr u32 bins = 8;

void count(Slice<const u32> shard, Slice<Atomic<u32>> counts) {
  const auto i = absolute_pos();
  cube_if (i < shard.len()) counts[shard[i] % bins].fetch_add(1);
}

/// The ranks of a machine take its GPUs in turn.
Device own_device() {
  MPI_Comm machine = MPI_COMM_NULL;
  int local_rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm_free(&machine);
  std::vector<std::string> gpus = Device::available();
  std::erase_if(gpus, [](const std::string& name) { return !name.starts_with("cuda"); });
  return gpus.empty() ? Device::open()
                      : Device::open(gpus[static_cast<std::size_t>(local_rank) % gpus.size()]);
}

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const auto start_of = [&](int of) {
    return samples * static_cast<std::size_t>(of) / static_cast<std::size_t>(ranks);
  };
  std::vector<u32> shard;
  for (std::size_t i = start_of(rank); i < start_of(rank + 1); ++i)
    shard.push_back(static_cast<u32>(i * i));

  const Device device = own_device();
  const Buffer<u32> own = device.zeros<u32>(bins);
  launch<count>(device, Grid::cover(shard.size()), device.upload(shard), own);

  // An MPI that knows CUDA could take `device.stream().pointer_to(own)` after a sync.
  std::vector<u32> counts = own.read();
  MPI_Allreduce(MPI_IN_PLACE, counts.data(), bins, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    std::cout << "squares modulo " << bins << ':';
    for (const u32 each : counts) std::cout << ' ' << each;
    std::cout << ", from " << ranks << " ranks on " << device.name() << '\n';
  }
  MPI_Finalize();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
