#include "codegen/ptx/libdevice.hpp"

#include <cube/ir/error.hpp>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#ifdef CUBE_LIBDEVICE
#define CUBE_LIBDEVICE_BYTES ".incbin \"" CUBE_LIBDEVICE "\"\n"
#else
#define CUBE_LIBDEVICE_BYTES ""
#endif

asm(".pushsection .rodata\n.balign 16\n"
    "cube_libdevice_begin:\n" CUBE_LIBDEVICE_BYTES "cube_libdevice_end:\n"
    ".balign 8\ncube_libdevice_size: .quad cube_libdevice_end - cube_libdevice_begin\n"
    ".popsection");

extern "C" {
// NOLINTNEXTLINE(*-avoid-c-arrays): the assembler above defines it
[[gnu::visibility("hidden")]] extern const char cube_libdevice_begin[];
[[gnu::visibility("hidden")]] extern const std::size_t cube_libdevice_size;
}

namespace cube::ir {

bool has_libdevice() { return cube_libdevice_size != 0; }

void link_libdevice(llvm::Module& module) {
  const auto is_wanted = [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); };
  if (llvm::none_of(module, is_wanted)) return;

  const llvm::MemoryBufferRef bytes({cube_libdevice_begin, cube_libdevice_size}, "libdevice");
  auto library = llvm::getLazyBitcodeModule(bytes, module.getContext());
  if (!library) throw InternalError("cannot read libdevice: " + toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded)) {
    throw InternalError("cannot link libdevice");
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
}

} // namespace cube::ir
