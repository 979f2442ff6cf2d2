#include "runtime/process/exit.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <pthread.h>
#include <unistd.h>

// The linker sends the library's calls of a function to its `__wrap_`, and `__real_` is the
// original.
// NOLINTBEGIN(*-reserved-*)
extern "C" {

using Destructor = void(void*);
int __real___cxa_atexit(Destructor* destroy, void* object, void* library);
int __real___cxa_thread_atexit(Destructor* destroy, void* object, void* library);
extern void* __dso_handle;

int __wrap___cxa_atexit(Destructor* /*destroy*/, void* /*object*/, void* /*library*/) { return 0; }

// A key's destructor runs after those of all of a thread's objects, and not in `exit`.
int __wrap___cxa_thread_atexit(Destructor* destroy, void* object, void* /*library*/) {
  struct Pending {
    Destructor* destroy;
    void* object;
    Pending* earlier;
  };
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* last) {
      for (std::unique_ptr<Pending> next(static_cast<Pending*>(last)); next;
           next.reset(next->earlier))
        next->destroy(next->object);
    });
    return made;
  }();
  return pthread_setspecific(
      key, new Pending{destroy, object, static_cast<Pending*>(pthread_getspecific(key))});
}
}
// NOLINTEND(*-reserved-*)

namespace cube::detail {
namespace {

struct Actions {
  std::mutex mutex;
  std::vector<std::function<void()>> all;
};

Actions& actions() {
  static Actions only;
  return only;
}

std::atomic<pid_t> actions_process = 0;
std::atomic<bool> has_begun_exit = false;

/// `exit` runs its thread's destructors first of all.
bool watch_this_thread() noexcept {
  const auto ends = [](void* /*null*/) {
    if (gettid() == getpid()) run_before_exit();
  };
  return __real___cxa_thread_atexit(ends, nullptr, static_cast<void*>(&__dso_handle)) == 0;
}

[[maybe_unused]] const bool is_watched = watch_this_thread();

} // namespace

void at_exit(void (*handler)()) {
  using Handler = void (*)();
  // No library has this address, so no `dlclose` runs the handler. With a null one, ThreadSanitizer
  // would call it without its argument.
  static char no_library = 0;
  __real___cxa_atexit(
      [](void* given) { (*std::unique_ptr<Handler>(static_cast<Handler*>(given)))(); },
      static_cast<void*>(new Handler(handler)), &no_library);
}

void before_exit(std::function<void()> action) {
  watch_this_thread();
  const std::scoped_lock lock(actions().mutex);
  actions().all.push_back(std::move(action));
  actions_process = getpid();
}

void run_before_exit() {
  has_begun_exit = true;
  if (actions_process != getpid()) return;
  const std::scoped_lock lock(actions().mutex);
  for (const std::function<void()>& action : actions().all) action();
}

bool is_exiting() { return has_begun_exit; }

} // namespace cube::detail
