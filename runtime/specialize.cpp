#include "runtime/specialize.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/binary_cache.hpp"
#include "runtime/dump.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace cube::detail {
namespace {

ir::Module trace(const Call& call, const ir::Specialization& specialization) {
  return ir::trace(specialization, [&] { call.trace(call.closure); });
}

ir::Binary build(const ir::Module& module, const ir::TargetInfo& target, ir::Observer observe) {
  Dump dump(ir::entry_name(*module.kernel), target.name);
  if (!observe && !dump.is_on()) return ir::compile(*module.kernel, target, nullptr);
  return ir::compile(*module.kernel, target, [&](const ir::Stage& stage) {
    dump.write(stage);
    if (observe) observe(stage);
  });
}

} // namespace

std::unique_ptr<Program> build_program(const Call& call, const ir::Specialization& specialization,
                                       Backend& device) {
  using ir::Stopwatch;
  std::optional<Stopwatch> watch;
  if (log_level() > 0) watch.emplace();
  ir::Module module = trace(call, specialization);
  const u32 units = module.kernel->units();
  Stopwatch::lap("trace");

  const BinaryCache cache(*module.kernel, device.target, device.finisher);
  std::optional<ir::Binary> stored = setting("CUBE_DUMP").empty() ? cache.load() : std::nullopt;
  if (cache.is_on()) Stopwatch::lap("look-up");
  const bool is_stored = stored.has_value();
  ir::Binary binary = stored ? std::move(*stored) : build(module, device.target, nullptr);
  if (!is_stored && cache.is_on()) device.finish(binary);
  std::unique_ptr<Program> program = device.load(binary, std::move(module));
  Stopwatch::lap("load");
  if (!is_stored && cache.is_on()) {
    cache.store(binary);
    Stopwatch::lap("store");
  }
  if (watch) {
    const std::string kernel = specialization.title + " for " + device.target.name;
    log_stages(is_stored ? "found " + kernel + " on disk" : "compiled " + kernel, *watch);
  }

  if (!binary.assertions.empty()) {
    const SharedWord report = device.allocate_report();
    device.assertions.watch(report.on_host, binary.assertions, units);
    program->report = report.on_device;
  }
  return program;
}

Inspection build_inspection(const Call& call, const ir::Specialization& specialization,
                            const ir::TargetInfo& target) {
  std::string traced;
  std::string optimized;
  std::string code;
  build(trace(call, specialization), target, [&](const ir::Stage& stage) {
    if (stage.kind == ir::Stage::Kind::traced) traced = stage.text();
    if (stage.kind == ir::Stage::Kind::optimized) optimized = stage.text();
    if (stage.kind == ir::Stage::Kind::code) code = stage.text();
  });
  return {std::move(traced), std::move(optimized), std::move(code)};
}

} // namespace cube::detail
