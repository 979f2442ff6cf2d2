#include "runtime/launch/specialize.hpp"
#include "codegen/stack.hpp"
#include "ir/float_mode.hpp"
#include "ir/trace/trace.hpp"
#include "passes/passes.hpp"
#include "runtime/cache/binary_cache.hpp"
#include "runtime/inspect/dump.hpp"
#include "runtime/inspect/export.hpp"
#include "runtime/inspect/log.hpp"
#include "runtime/process/settings.hpp"

namespace cube::detail {
namespace {

ir::Module trace(const Call& call, const ir::Specialization& specialization) {
  ir::Module module = ir::trace(specialization, [&] { call.trace(call.closure); });
  ir::check_requirements(*module.kernel);
  return module;
}

ir::TargetInfo with_lines_if_wanted(ir::TargetInfo target, const Dump& dump) {
  target.has_lines = is_set("CUBE_LINE_INFO") || dump.is_on();
  return target;
}

/// A program that can be read, and not run.
std::shared_ptr<const Program> only_compile(const Call& call,
                                            const ir::Specialization& specialization,
                                            const ir::TargetInfo& target) {
  const DefaultFloatMode mode;
  Dump dump;
  const auto parts = std::make_shared<Inspected>();
  const ir::Module module = trace(call, specialization);
  const ir::Binary binary =
      dump.compile(*module.kernel, with_lines_if_wanted(target, dump), [&](const ir::Stage& stage) {
        if (stage.kind == ir::Stage::Kind::traced) parts->ir = stage.text();
        if (stage.kind == ir::Stage::Kind::optimized) parts->optimized_ir = stage.text();
        if (stage.kind == ir::Stage::Kind::code) parts->code = stage.text();
      });
  dump.finish({});
  prepare_export(*parts, call, *module.kernel, binary, target);
  const auto program = std::make_shared<Program>();
  program->title = parts->name = specialization.title;
  program->inspected = parts;
  if (arguments_of(call.binder).is_partial) program->transcript = module.transcript;
  return program;
}

} // namespace

std::shared_ptr<const Program>
build_program(const Call& call, const ir::Specialization& specialization, Backend& device) {
  if (device.is_absent) return only_compile(call, specialization, device.target);
  using ir::Stopwatch;
  const DefaultFloatMode mode;
  std::optional<Stopwatch> watch;
  if (log_level() > 0) watch.emplace();
  Dump dump;
  const ir::TargetInfo target = with_lines_if_wanted(device.target, dump);
  ir::Module module = trace(call, specialization);
  const u32 units = module.kernel->units();
  Stopwatch::lap("trace");

  const BinaryCache cache(*module.kernel, target, device.finisher);
  std::optional<ir::Binary> stored = dump.is_on() ? std::nullopt : cache.load();
  if (cache.is_on()) Stopwatch::lap("look-up");
  const bool is_stored = stored.has_value();
  ir::Binary binary = stored ? std::move(*stored) : dump.compile(*module.kernel, target, nullptr);
  const bool stores = !is_stored && cache.is_on() && !dump.is_on();
  const std::shared_ptr<const ir::Transcript> transcript = module.transcript;
  std::unique_ptr<Program> program;
  const auto load = [&] {
    if (stores) device.finish(binary);
    program = device.load(binary, std::move(module));
  };
  // A driver has a compiler too.
  constexpr std::size_t most_shallow_bytes = 32 << 10;
  binary.bytes.size() > most_shallow_bytes ? ir::with_deep_stack(load) : load();
  Stopwatch::lap("load");
  if (stores) {
    cache.store(binary);
    Stopwatch::lap("store");
  }
  if (watch) {
    const std::string kernel = specialization.title + " for " + device.target.name;
    log_stages(is_stored ? "found " + kernel + " on disk" : "compiled " + kernel, *watch);
  }

  dump.finish(program->resources);
  program->title = specialization.title;
  if (call.is_indirect && !specialization.indirect)
    program->count_slot = arguments_of(call.binder).slots.size() - 2;
  if (target.backend == ir::TargetInfo::Backend::interpreter ||
      arguments_of(call.binder).is_partial)
    program->transcript = transcript;
  if (!binary.assertions.empty())
    program->assertions = std::make_shared<const Assertions>(Assertions{binary.assertions, units});
  // Any stream may still be running it when the cache lets go.
  return {program.release(), [&device](const Program* dropped) {
            device.releases.keep(std::shared_ptr<const Program>(dropped), ~Streams{0});
          }};
}

Inspection build_inspection(const Call& call, const ir::Specialization& specialization,
                            const ir::TargetInfo& target) {
  return Inspection(only_compile(call, specialization, target)->inspected);
}

} // namespace cube::detail
