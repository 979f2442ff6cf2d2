#include "runtime/devices/cpu/loader.hpp"
#include "codegen/host/mma.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <dlfcn.h>
#include <sleef.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cube::detail {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw Error("cannot load host code: " + toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// It is asked for only once a kernel needs it, since Linux then refuses small stacks for signals.
bool request_amx() {
#ifdef SYS_arch_prctl
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  static const bool is_granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return is_granted;
#else
  return false;
#endif
}

/// Finds SLEEF's functions in the copy that cube is linked with, and all others in the process.
class LibrarySymbols final : public orc::DefinitionGenerator {
public:
  LibrarySymbols() {
    Dl_info library{};
    // NOLINTNEXTLINE(*-reinterpret-cast): dladdr takes any address
    if (dladdr(reinterpret_cast<void*>(&Sleef_expf_u10), &library) != 0) {
      sleef_ = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
  }

  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/,
                            orc::JITDylib& library, orc::JITDylibLookupFlags /*flags*/,
                            const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      void* scope = (*name).starts_with("Sleef_") ? sleef_ : RTLD_DEFAULT;
      if (void* address = dlsym(scope, (*name).str().c_str())) {
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
      }
    }
    return found.empty() ? llvm::Error::success()
                         : library.define(orc::absoluteSymbols(std::move(found)));
  }

private:
  void* sleef_ = RTLD_DEFAULT;
};

struct Linker {
  Linker()
      : session(checked(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer(session), libraries(session.createBareJITDylib("libraries")) {
    libraries.addGenerator(std::make_unique<LibrarySymbols>());
    check(libraries.define(orc::absoluteSymbols(
        {{session.intern(ir::amx_request),
          {orc::ExecutorAddr::fromPtr(&request_amx), llvm::JITSymbolFlags::Exported}}})));
  }

  std::mutex mutex;
  orc::ExecutionSession session;
  orc::ObjectLinkingLayer layer;
  orc::JITDylib& libraries;
  size_t loaded = 0;
};

} // namespace

std::shared_ptr<void> load_object(const std::string& object, const std::string& entry) {
  static Linker& linker = *new Linker;
  const std::scoped_lock lock(linker.mutex);
  // Specializations share a name, so each gets a library of its own.
  orc::JITDylib& library = linker.session.createBareJITDylib(std::to_string(linker.loaded++));
  library.addToLinkOrder(linker.libraries);
  check(linker.layer.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  return {checked(linker.session.lookup({&library}, entry)).getAddress().toPtr<void*>(),
          [&library](void* /*entry*/) {
            const std::scoped_lock removing(linker.mutex);
            llvm::consumeError(linker.session.removeJITDylib(library));
            linker.session.getSymbolStringPool()->clearDeadEntries();
          }};
}

} // namespace cube::detail
