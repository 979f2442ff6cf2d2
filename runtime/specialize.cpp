#include "runtime/specialize.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/dump.hpp"

namespace cube::detail {
namespace {

ir::Binary build(const Call& call, const ir::Specialization& specialization,
                 const ir::TargetInfo& target, ir::Observer observe) {
  const ir::Module module = ir::trace(specialization, [&] { call.trace(call.closure); });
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
  return device.load(build(call, specialization, device.target, nullptr));
}

Inspection build_inspection(const Call& call, const ir::Specialization& specialization,
                            const ir::TargetInfo& target) {
  std::string traced;
  std::string optimized;
  std::string code;
  build(call, specialization, target, [&](const ir::Stage& stage) {
    if (stage.kind == ir::Stage::Kind::traced) traced = stage.text();
    if (stage.kind == ir::Stage::Kind::optimized) optimized = stage.text();
    if (stage.kind == ir::Stage::Kind::code) code = stage.text();
  });
  return {std::move(traced), std::move(optimized), std::move(code)};
}

} // namespace cube::detail
