#include "runtime/specialize.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/dump.hpp"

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
  ir::Module module = trace(call, specialization);
  const u32 units = module.kernel->units();
  const ir::Binary binary = build(module, device.target, nullptr);
  std::unique_ptr<Program> program = device.load(binary, std::move(module));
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
