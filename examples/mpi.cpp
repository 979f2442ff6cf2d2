// A histogram of data that is spread over MPI's ranks: mpirun -n 2 cube-example-mpi

#include <cube/mpi.hpp>

#include <iostream>

using namespace cube;

constexpr std::size_t samples = 1'000'003;
constexpr u32 bins = 8;

void count(Slice<const u32> shard, Slice<Atomic<u32>> counts) {
  const auto i = absolute_pos();
  cube_if (i < shard.len()) counts[shard[i] % bins].fetch_add(1);
}

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  const Device device = mpi_device();
  const Communicator all(device, mpi_transport());

  std::vector<u32> shard;
  for (std::size_t i = all.rank(); i < samples; i += all.ranks())
    shard.push_back(static_cast<u32>(i * i));
  const Buffer<u32> counts = device.zeros<u32>(bins);
  launch<count>(device, Grid::cover(shard.size()), device.upload(shard), counts);
  all.all_reduce(device, counts);

  if (all.rank() == 0) {
    std::cout << "squares modulo " << bins << ':';
    for (const u32 each : counts.read()) std::cout << ' ' << each;
    std::cout << ", from " << all.ranks() << " ranks on " << device.name() << '\n';
  }
  MPI_Finalize();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
