#include "codegen/stack.hpp"
#include "ir/stopwatch.hpp"

#include <cube/ir/error.hpp>

#include <exception>

#include <pthread.h>

namespace cube::ir {
namespace {

struct Job {
  llvm::function_ref<void()> work;
  Stopwatch* watch;
  std::exception_ptr thrown;
};

void* run(void* given) {
  Job& job = *static_cast<Job*>(given);
  Stopwatch::running() = job.watch;
  try {
    job.work();
  } catch (...) {
    job.thrown = std::current_exception();
  }
  return nullptr;
}

bool run_with_stack(Job& job, std::size_t bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, &attributes, run, &job) == 0;
  pthread_attr_destroy(&attributes);
  if (has_started) pthread_join(thread, nullptr);
  return has_started;
}

} // namespace

// A limit on the address space may refuse the largest.
void with_deep_stack(llvm::function_ref<void()> work) {
  Job job{work, Stopwatch::running(), nullptr};
  for (std::size_t bytes = 1U << 30U; !run_with_stack(job, bytes); bytes /= 4) {
    if (bytes <= 16U << 20U) throw Error("the host cannot start a thread to compile a kernel");
  }
  if (job.thrown) std::rethrow_exception(job.thrown);
}

} // namespace cube::ir
