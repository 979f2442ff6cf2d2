// The life of a trace: its start and end, its scopes, its source lines and its errors.

#include "ir/trace/tracer.hpp"
#include "ir/errors.hpp"
#include "ir/trace/replay.hpp"
#include "ir/trace/trace.hpp"

#include <atomic>
#include <cstdio>

#include <pthread.h>

namespace cube::ir {
namespace {

constexpr size_t most_calls = 2'000'000;
constexpr unsigned deepest_nesting = 256;

std::atomic<u32> traces_started = 0;

/// Whether the thread is near the end of its own stack.
bool is_stack_short() {
  constexpr uintptr_t margin = uintptr_t{64} << 10U;
  static thread_local const uintptr_t end = [] {
    pthread_attr_t attributes;
    void* lowest = nullptr;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return uintptr_t{0};
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
    return std::bit_cast<uintptr_t>(lowest);
  }();
  return std::bit_cast<uintptr_t>(__builtin_frame_address(0)) - end < margin;
}

/// Whether `file` is a library through which users' values pass, as they do in `std::swap`.
bool is_library(StringRef file) {
  const StringRef root = StringRef(__FILE__).drop_back(StringRef("ir/trace/tracer.cpp").size());
  // Views are among them, with all that they read through.
  constexpr std::array sources{"dsl/",
                               "stdlib/view/",
                               "stdlib/quant/addressing",
                               "stdlib/quant/blocks",
                               "stdlib/quant/codec",
                               "stdlib/quant/gguf",
                               "stdlib/quant/parts",
                               "stdlib/quant/scales",
                               "stdlib/quant/weight_tensor"};
  constexpr std::array headers{"/include/c++/",
                               "/boost/hana/",
                               "/cube/dsl/",
                               "/cube/runtime/",
                               "/cube/stdlib/block_view",
                               "/cube/stdlib/extent",
                               "/cube/stdlib/layout",
                               "/cube/stdlib/quantized_",
                               "/cube/stdlib/view"};
  return file.empty() ||
         llvm::any_of(sources,
                      [&](const char* start) { return file.starts_with((root + start).str()); }) ||
         llvm::any_of(headers, [&](const char* part) { return file.contains(part); });
}

/// Removes what tracing left over: storage that was never assigned, and unused results, such as
/// fused products. Constants move to the top, each once.
void tidy(KernelOp kernel) {
  SmallVector<VarOp> variables;
  for_each_operation(kernel, [&](Operation* op) {
    if (auto variable = dyn_cast<VarOp>(op)) variables.push_back(variable);
  });
  for (VarOp variable : variables) {
    if (!llvm::all_of(variable->getUsers(), llvm::IsaPred<GetOp>)) continue;
    for (Operation* get : llvm::make_early_inc_range(variable->getUsers())) {
      replace(get, variable.getInit());
    }
    variable.erase();
  }
  erase_unused(kernel);
  SmallVector<arith::ConstantOp> constants;
  for_each_operation(kernel, [&](Operation* op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) constants.push_back(constant);
  });
  llvm::DenseMap<mlir::Attribute, Value> hoisted;
  for (arith::ConstantOp constant : llvm::reverse(constants)) {
    const auto [first, is_new] = hoisted.try_emplace(constant.getValue(), constant);
    if (is_new) {
      constant->moveBefore(kernel.getBody(), kernel.getBody()->begin());
    } else {
      replace(constant, first->second);
    }
  }
}

} // namespace

Tracer::Tracer(mlir::MLIRContext& context, const Specialization& specialization)
    : ops(mlir::UnknownLoc::get(&context), &context), specialization_(specialization),
      outer_(listeners()), serial_(++traces_started), scope_(&scopes_.emplace_back()) {
  const SmallVector<int32_t> dim(specialization.cube_dim.begin(), specialization.cube_dim.end());
  kernel_ = ops.make<KernelOp>(
      specialization.title, dim, specialization.wide_index ? 64U : 32U, specialization.unchecked,
      specialization.disjoint, specialization.split_grid, mlir::IntegerAttr(), mlir::ArrayAttr(),
      mlir::ArrayAttr(), mlir::DenseI32ArrayAttr(), mlir::DenseI32ArrayAttr(), mlir::IntegerAttr());
  const SmallVector<int32_t> cluster(specialization.cluster.begin(), specialization.cluster.end());
  if (*llvm::max_element(cluster) > 1) kernel_->setCluster(ArrayRef(cluster));
  kernel_->setIndirect(specialization.indirect);
  Block& body = kernel_->getRegion().emplaceBlock();
  SmallVector<int32_t> tensor_maps;
  for (const Parameter& parameter : specialization.parameters) {
    if (parameter.tensor_maps != 0)
      tensor_maps.push_back(static_cast<int32_t>(body.getNumArguments()));
    if (parameter.is_buffer) {
      body.addArgument(MemoryType::get(&context, Space::global, parameter.alignment), ops.getLoc());
    }
    body.addArgument(type_of(parameter.is_buffer ? DType::usize : parameter.type), ops.getLoc());
  }
  if (!tensor_maps.empty()) kernel_->setTensorMaps(tensor_maps);
  scope_->block = &body;
  ops.setInsertionPointToEnd(&body);
  transcript_->specialization = specialization;
  transcript_->serial = serial_;
  listeners() = {this, nullptr};
}

Tracer::~Tracer() { listeners() = outer_; }

Tracer* Tracer::current() { return listeners().first; }

Tracer& Tracer::at(Where where) {
  Tracer* active = current();
  if (active == nullptr) {
    throw Error(located("", where.file_name(), where.line(),
                        "a traced value is used outside a kernel; pass the kernel to launch"));
  }
  if (!active->failure_.empty()) throw Error(active->failure_);
  active->move_to(where);
  active->count(1);
  if (is_stack_short())
    active->refuse("the thread's stack is used up; does a helper recurse without end?");
  return *active;
}

void Tracer::count(size_t steps) {
  calls_ += steps;
  if (calls_ > most_calls)
    refuse("the trace has passed {0} steps; write long loops with cube_for", most_calls);
}

void Tracer::note(const Signature& call, const Transcript::Answer& answer) {
  transcript_->calls.push_back(
      {call.hash, where_, answer, static_cast<u32>(transcript_->slots.size()), call.is_copy});
  llvm::append_range(transcript_->slots, call.slots);
}

Tracer& Tracer::resume() { return at(Where()); }

void Tracer::move_to(Where where) {
  const auto [file, is_new] = files_.try_emplace(where.file_name());
  if (is_new && !is_library(where.file_name())) file->second = ops.getStringAttr(where.file_name());
  if (!file->second) return;
  where_ = where;
  ops.setLoc(mlir::FileLineColLoc::get(file->second, where.line(), where.column()));
  if (isa<mlir::UnknownLoc>(kernel_->getLoc())) kernel_.get()->setLoc(ops.getLoc());
}

mlir::OwningOpRef<KernelOp> Tracer::finish() {
  if (!failure_.empty()) throw Error(failure_);
  while (scope_->follows_role) close();
  if (scope_->parent != nullptr) {
    move_to(scope_->where);
    refuse("this block was never closed; do not catch exceptions that leave a traced block");
  }
  tidy(*kernel_);
  return std::move(kernel_);
}

void Tracer::refuse(const std::string& message) const {
  throw Error(located(specialization_.title, where_.file_name(), where_.line(), message));
}

void Tracer::pass_on(const std::string& cause) const {
  std::throw_with_nested(
      Error(located(specialization_.title, where_.file_name(), where_.line(),
                    "an exception was thrown while tracing, at or after this line: " + cause)));
}

void Tracer::warn(Where where, const std::string& message) const {
  const std::string text = located(specialization_.title, where.file_name(), where.line(), message);
  std::fputs(("cube: warning: " + text + '\n').c_str(), stderr);
}

void Tracer::fail_later(Where where, const std::string& message) {
  if (!failure_.empty()) return;
  failure_ = located(specialization_.title, where.file_name(), where.line(), message);
}

void Tracer::open(Block* block, bool is_loop) {
  if (scope_->depth == deepest_nesting) {
    refuse("blocks are nested more than {0} deep; does a helper recurse without end?",
           deepest_nesting);
  }
  scope_ =
      &scopes_.emplace_back(Scope{.block = block,
                                  .parent = scope_,
                                  .depth = scope_->depth + 1,
                                  .loop_depth = scope_->loop_depth + (is_loop ? 1 : 0),
                                  .where = where_,
                                  .first_call = static_cast<u32>(transcript_->calls.size() + 1),
                                  .result = {}});
  ops.setInsertionPoint(block->getTerminator());
}

void Tracer::close() {
  scope_->open = false;
  move_to(scope_->where);
  ops.setInsertionPointAfter(scope_->block->getParentOp());
  scope_ = scope_->parent;
}

std::pair<Parameter, unsigned> Tracer::next_parameter(DType type, bool is_buffer) {
  const std::vector<Parameter>& all = specialization_.parameters;
  if (parameters_ == all.size() || all[parameters_].type != type ||
      (all[parameters_].is_buffer != 0) != is_buffer) {
    refuse("a Parameter's declare() does not match its bind(); both must name the same parts in "
           "the same order");
  }
  const unsigned first = arguments_;
  arguments_ += is_buffer ? 2 : 1;
  return {all[parameters_++], first};
}

Module trace(const Specialization& specialization, llvm::function_ref<void()> body) {
  Module result;
  result.context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  result.context->loadDialect<CubeDialect>();
  Tracer tracer(*result.context, specialization);
  try {
    body();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& thrown) {
    tracer.pass_on(thrown.what());
  } catch (...) {
    // A thread that is cancelled unwinds with no C++ exception.
    if (!std::current_exception()) throw;
    tracer.pass_on("it is not a std::exception");
  }
  result.kernel = tracer.finish();
  result.transcript = tracer.shared_transcript();
  check_host_state(*result.transcript, body);
  return result;
}

} // namespace cube::ir
