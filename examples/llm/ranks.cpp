#include "ranks.hpp"

#ifdef LLM_HAS_MPI
#include <cube/mpi.hpp>
#endif

namespace llm {
namespace {

using namespace cube;

Device open(const std::string& name) {
#ifdef LLM_HAS_MPI
  MPI_Init(nullptr, nullptr);
  if (name.empty() || name == "cuda") return mpi_device();
#endif
  return name.empty() ? Device::open() : Device::open(name);
}

} // namespace

Ranks::Ranks(const std::string& device_name) : device_(open(device_name)) {
#ifdef LLM_HAS_MPI
  all_ = Communicator(device_, mpi_transport());
#endif
}

// After an error the others may wait for this rank. The launcher ends them when it exits.
Ranks::~Ranks() {
#ifdef LLM_HAS_MPI
  if (std::uncaught_exceptions() == 0) MPI_Finalize();
#endif
}

} // namespace llm
