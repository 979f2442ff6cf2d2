// Preloaded, it gives the cache's drafts the fault that `FAULT` names: `kill`, `full` or
// `read-only`.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace {

int draft = -1;

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("FAULT"); // NOLINT(concurrency-mt-unsafe): nothing sets it
  return fault != nullptr && name == fault;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved
extern "C" {

int mkstemp(char* pattern) {
  errno = EROFS;
  return has_fault("read-only") ? -1 : draft = mkostemp(pattern, O_CLOEXEC);
}

ssize_t write(int file, const void* bytes, size_t count) {
  if (file != draft) return syscall(SYS_write, file, bytes, count);
  const ssize_t written = syscall(SYS_write, file, bytes, count / 2);
  if (has_fault("kill")) std::raise(SIGKILL);
  draft = -1;
  return written;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
