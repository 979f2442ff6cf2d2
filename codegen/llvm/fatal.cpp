#include "codegen/llvm/fatal.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/PrettyStackTrace.h>

#include <csetjmp>
#include <exception>
#include <utility>

namespace cube::ir {
namespace {

thread_local std::jmp_buf* way_out = nullptr;
thread_local std::exception_ptr problem;

[[noreturn]] void leave() {
  if (way_out != nullptr) std::longjmp(*way_out, 1);
  std::rethrow_exception(std::exchange(problem, nullptr));
}

} // namespace

void throw_on_fatal_errors() {
  llvm::install_fatal_error_handler([](void* /*data*/, const char* reason, bool /*diagnose*/) {
    problem = std::make_exception_ptr(InternalError(std::string("LLVM: ") + reason));
    leave();
  });
  llvm::install_bad_alloc_error_handler([](void* /*data*/, const char* /*why*/, bool /*diagnose*/) {
    problem = std::make_exception_ptr(Error("the host is out of memory while compiling a kernel"));
    leave();
  });
}

void run_guarded(llvm::function_ref<void()> passes) {
  const void* const entries = llvm::SavePrettyStackState();
  const llvm::scope_exit forget([] { way_out = nullptr; });
  std::jmp_buf here;
  way_out = &here;
  if (setjmp(here) == 0) return passes();
  llvm::RestorePrettyStackState(entries);
  std::rethrow_exception(std::exchange(problem, nullptr));
}

} // namespace cube::ir
