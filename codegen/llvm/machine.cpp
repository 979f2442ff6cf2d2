#include "codegen/llvm/machine.hpp"
#include "codegen/llvm/fatal.hpp"
#include "codegen/llvm/sinking.hpp"
#include "ir/stopwatch.hpp"

#include <cube/ir/error.hpp>

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <mutex>

namespace cube::ir {
namespace {

/// Keeps an error's text. LLVM's own handler would end the process.
void keep_error(const llvm::DiagnosticInfo* report, void* text) {
  if (report->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(text));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  report->print(printer);
}

/// LLVM 22 selects `x > -0.0 ? x : -0.0` as a maximum, which gives +0 for +0. It cannot match that
/// through a frozen condition.
void keep_signed_zeros(llvm::Function& function) {
  using namespace llvm::PatternMatch;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (match(&instruction, m_c_Select(m_Value(), m_AnyZeroFP())) &&
        llvm::isa<llvm::FCmpInst>(instruction.getOperand(0))) {
      instruction.setOperand(
          0, llvm::IRBuilder<>(&instruction).CreateFreeze(instruction.getOperand(0)));
    }
  }
}

class CodePasses final : public LineKeepingPasses {
public:
  explicit CodePasses(bool reduces_strength) : reduces_strength_(reduces_strength) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (reduces_strength_ || info == nullptr || info->getPassArgument() != "slsr")
      LineKeepingPasses::add(owned.release());
  }

private:
  bool reduces_strength_;
};

std::string text_of(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

} // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    throw_on_fatal_errors();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // ThreadSanitizer would not see the guard of this static.
    (void)llvm::vfs::getRealFileSystem();
    // Moving a chain of sums down to its use keeps all its terms in registers. This LLVM is ours
    // alone, so its options are too.
    constexpr const char* sinking = "instcombine-code-sinking";
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(sinking))
      option->addOccurrence(0, sinking, "false");
  });
}

Machine::Machine(const TargetInfo& target, StringRef name) {
  initialize_llvm();
  context_.setDiagnosticHandlerCallBack(keep_error, &problem_);
  const llvm::Triple triple(target.triple);
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, problem_);
  if (backend == nullptr) throw InternalError(problem_);

  llvm::TargetOptions options;
  // The tracer has fused all that the language fuses.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = true;
  machine_.reset(backend->createTargetMachine(triple, target.processor, target.attributes, options,
                                              llvm::Reloc::PIC_));
  module_ = std::make_unique<llvm::Module>(name, context_);
  module_->setTargetTriple(triple);
  module_->setDataLayout(machine_->createDataLayout());
}

Machine::~Machine() = default;

void Machine::optimize(Observer observe) {
  const auto show = [&](StringRef name) {
    if (observe)
      observe({Stage::Kind::llvm, name, "ll", [&] { return text_of(*module_); },
               [&] { return listing_of(*module_); }});
  };
  show("llvm");
  Stopwatch::lap("emit");
  if (llvm::raw_string_ostream stream(problem_); llvm::verifyModule(*module_, &stream)) {
    throw InternalError("invalid LLVM IR: " + problem_);
  }

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  // The units are the lanes already.
  tuning.LoopVectorization = tuning.SLPVectorization = tuning.LoopInterleaving = false;
  // A CPU overlaps the iterations of a loop by itself.
  tuning.LoopUnrolling = machine_->getTargetTriple().isNVPTX();
  llvm::PassBuilder builder(machine_.get(), tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  auto passes = builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2);
  run_guarded([&] { passes.run(*module_, modules); });
  llvm::for_each(*module_, keep_signed_zeros);
  show("llvm-optimized");
  Stopwatch::lap("optimize");
}

std::string Machine::generate(llvm::Module& module, bool as_text, bool is_tuned) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  constexpr unsigned most_reduced = 600;
  CodePasses passes(is_tuned || module.getInstructionCount() <= most_reduced);
  // Allocating a CPU's registers well takes the square of the blocks in time and in memory.
  constexpr size_t most_blocks = 6000;
  if (!machine_->getTargetTriple().isNVPTX() &&
      llvm::any_of(module,
                   [](const llvm::Function& function) { return function.size() > most_blocks; }))
    machine_->setOptLevel(llvm::CodeGenOptLevel::None);
  const auto kind =
      as_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  if (machine_->addPassesToEmitFile(passes, stream, nullptr, kind)) {
    throw InternalError("LLVM cannot write this kind of file");
  }
  run_guarded([&] { passes.run(module); });
  if (!problem_.empty()) throw InternalError("LLVM: " + problem_);
  return std::string(bytes);
}

// Code generation changes the module, and a host kernel's object file is still to come.
std::string Machine::assembly(bool is_tuned) {
  return generate(*llvm::CloneModule(*module_), /*as_text=*/true, is_tuned);
}

std::string Machine::object() { return generate(*module_, /*as_text=*/false, /*is_tuned=*/false); }

} // namespace cube::ir
