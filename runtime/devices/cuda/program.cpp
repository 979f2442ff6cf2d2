// From PTX to a function that can be launched.

#include "codegen/compile.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/devices/cuda/gpu.hpp"
#include "runtime/process/exit.hpp"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/Regex.h>

namespace cube::detail::cuda {
namespace {

/// The options of the driver's assembler, and what it says.
struct Assembler {
  explicit Assembler(const ir::Binary& binary) : count(binary.has_lines ? 6 : 2) {}
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler() = default;

  static void* number(std::size_t value) { return std::bit_cast<void*>(value); }

  std::array<char, 4096> errors{};
  std::array<char, 4096> notes{};
  std::array<int, 6> options{jit_error_log,      jit_error_log_bytes, jit_info_log,
                             jit_info_log_bytes, jit_verbose,         jit_line_info};
  std::array<void*, 6> values{errors.data(), number(errors.size() - 1),
                              notes.data(),  number(notes.size() - 1),
                              number(1),     number(1)};
  unsigned count;
};

/// The driver's assembler is a library of its own, whose static objects go early in `exit`. A call
/// after that waits for ever. If it is first loaded during `exit`, they outlast the caller.
bool has_lost_assembler() {
  static const bool was_used_before = !is_exiting();
  return was_used_before && is_exiting();
}

/// Code that is compiled for linking may lose `setmaxnreg`, and driver 580 gets one in 500 kernels
/// with calls wrong that way. These stay PTX, for which the driver has a cache.
bool may_be_linked(llvm::StringRef ptx) {
  return !ptx.contains("setmaxnreg") && !ptx.contains(".func ");
}

Figures resources_of(const Gpu& gpu, Function function, llvm::StringRef notes) {
  const auto attribute = [&](int which) {
    int value = 0;
    gpu.call(driver().FuncGetAttribute, "describe a kernel", &value, which, function);
    return std::to_string(value);
  };
  const std::string local = attribute(function_local_bytes);
  // The assembler says nothing if the driver's cache had the code.
  std::string spills = local == "0" ? "0 bytes" : "up to " + local + " bytes";
  if (llvm::SmallVector<llvm::StringRef, 2> found;
      llvm::Regex("([0-9]+ bytes) spill stores").match(notes, &found))
    spills = found[1];
  return {{"Registers", attribute(function_registers)},
          {"Spills", spills},
          {"Local memory", local + " bytes"}};
}

} // namespace

// Unloading may wait for the whole device, which would spoil a capture. The code then stays.
CudaProgram::~CudaProgram() {
  if (std::ranges::any_of(gpu.queues(), &Queue::is_captured)) return;
  const BesideCapture scope(gpu);
  driver().ModuleUnload(module);
}

// Machine code for the PTX. If that fails, `load` says why.
void Gpu::finish(ir::Binary& binary) {
  if (!may_be_linked(binary.bytes) || has_lost_assembler()) return;
  const BesideCapture scope(*this);
  Assembler assembler(binary);
  Link link = nullptr;
  if (driver().LinkCreate(assembler.count, assembler.options.data(), assembler.values.data(),
                          &link) != 0)
    return;
  const llvm::scope_exit destroy([&] { driver().LinkDestroy(link); });
  void* code = nullptr;
  std::size_t bytes = 0;
  if (driver().LinkAddData(link, jit_input_ptx, binary.bytes.data(), binary.bytes.size() + 1,
                           binary.entry.c_str(), 0, nullptr, nullptr) == 0 &&
      driver().LinkComplete(link, &code, &bytes) == 0)
    binary.bytes.assign(static_cast<const char*>(code), bytes);
}

std::unique_ptr<Program> Gpu::load(const ir::Binary& binary, ir::Module /*module*/) {
  if (has_lost_assembler()) {
    throw Error(name + " could not load " + binary.entry +
                ": the process is exiting, and the driver's assembler may have gone; launch this "
                "kernel once before main returns");
  }
  const BesideCapture scope(*this);
  Assembler assembler(binary);
  ModuleHandle module = nullptr;
  const Result result =
      driver().ModuleLoadDataEx(&module, binary.bytes.c_str(), assembler.count,
                                assembler.options.data(), assembler.values.data());
  if (result != 0) {
    throw Error(name + " could not load " + binary.entry + ": " + driver().describe(result) + ' ' +
                assembler.errors.data());
  }
  auto program = std::make_unique<CudaProgram>(*this, module);
  check(driver().ModuleGetFunction(&program->function, module, binary.entry.c_str()),
        "load a kernel");
  program->tensor_maps = binary.tensor_maps;
  program->shared_bytes = static_cast<unsigned>(binary.shared_bytes);
  if (binary.shared_bytes > shared_bytes_without_asking) {
    check(driver().FuncSetAttribute(program->function, function_max_shared_bytes,
                                    static_cast<int>(binary.shared_bytes)),
          "give a kernel its shared memory");
  }
  if (binary.has_lines)
    program->resources = resources_of(*this, program->function, assembler.notes.data());
  return program;
}

} // namespace cube::detail::cuda
