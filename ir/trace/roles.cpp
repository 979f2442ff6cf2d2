// Roles, which are runs of planes that each do a job of their own, and clusters.

#include "ir/trace/record.hpp"

namespace cube::detail::builder {

using namespace ir;

namespace {

/// Registers move in steps of 8, between groups of four planes.
constexpr unsigned register_step = 8;
constexpr unsigned group_planes = 4;
/// `sync_cube` has the first of 16 barriers.
constexpr unsigned most_roles = 15;

unsigned planes_in_cube(Tracer& tracer) {
  return tracer.kernel().units() / tracer.specialization().features.plane_dim;
}

void check_request(Tracer& tracer, unsigned planes, i64 wanted) {
  constexpr i64 least = 24;
  constexpr i64 most = 256;
  if (wanted < least || wanted > most || wanted % register_step != 0)
    tracer.refuse("a role keeps 24 to 256 registers in steps of 8, or 0 to leave them; not {0}",
                  wanted);
  if (planes % group_planes != 0 || tracer.roles.planes % group_planes != 0)
    tracer.refuse("a role that names its registers starts and ends at a multiple of 4 planes");
}

/// A role would wait for ever for registers that none gives up.
void check_registers(Tracer& tracer) {
  const unsigned each = tracer.kernel().starting_registers();
  if (tracer.roles.registers <= tracer.roles.planes * each) return;
  tracer.refuse("the roles so far ask for more than {0} registers a unit, which is what they start "
                "with; put those that need few first, or ask for less",
                each);
}

/// Without the feature, the whole cube may still be one role.
void begin_only_role(Tracer& tracer) {
  Builder& ops = tracer.ops;
  const Value unit = ops.make<UnitPosOp>();
  const unsigned planes = planes_in_cube(tracer);
  const Value units_each = ops.integer(unit.getType(), tracer.specialization().features.plane_dim);
  tracer.roles = {.count = 1,
                  .planes = planes,
                  .open_planes = planes,
                  .plane = ops.fold<arith::DivUIOp>(unit, units_each)};
  tracer.open(ops.make<scf::IfOp>(ops.boolean(true), /*withElseRegion=*/true).thenBlock(),
              /*is_loop=*/false);
}

const Roles& open_role(Tracer& tracer, const char* name) {
  if (tracer.roles.open_planes == 0) tracer.refuse("{0} is not inside a cube_role", name);
  return tracer.roles;
}

} // namespace

void keep_resident(i64 cubes, Where where) {
  record({where, cubes}, [&](Tracer& tracer) {
    if (cubes < 1 || cubes > 32) tracer.refuse("keep_resident takes 1 to 32 cubes, not {0}", cubes);
    if (tracer.roles.count != 0) tracer.refuse("keep_resident goes before the first cube_role");
    tracer.kernel().setResident(static_cast<u32>(cubes));
  });
}

void begin_role(i64 planes, i64 registers, Where where) {
  record({where, planes, registers}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    Roles& roles = tracer.roles;
    const Features& features = tracer.specialization().features;
    if (!features.roles && planes * features.plane_dim != tracer.kernel().units()) {
      tracer.refuse("this device lacks the feature roles, so a role must be the whole cube; write "
                    "another way under if (!features().roles)");
    }
    if (tracer.scope().parent != nullptr && !tracer.scope().follows_role)
      tracer.refuse("a cube_role cannot be inside another block; put the block inside the role");
    const unsigned left = planes_in_cube(tracer) - roles.planes;
    if (planes < 1 || planes > left)
      tracer.refuse("this role asks for {0} planes, and the cube has {1} left", planes, left);
    if (roles.count == most_roles) tracer.refuse("a kernel has at most {0} roles", most_roles);

    if (!features.roles) return begin_only_role(tracer);
    if (roles.count++ == 0) roles.plane = ops.make<PlanePosOp>();
    roles.open_planes = static_cast<unsigned>(planes);
    const Value is_in = ops.compare(Predicate::ult, roles.plane, roles.planes + roles.open_planes);
    tracer.open(ops.make<scf::IfOp>(is_in, /*withElseRegion=*/true).thenBlock(), /*is_loop=*/false);
    if (registers != 0) {
      check_request(tracer, roles.open_planes, registers);
      if (!tracer.kernel().getResident()) tracer.kernel().setResident(1);
    }
    ops.make<RoleOp>(roles.planes, roles.open_planes,
                     registers != 0 ? ops.getI32IntegerAttr(static_cast<i32>(registers)) : nullptr);
    roles.registers += roles.open_planes * (registers != 0 ? static_cast<unsigned>(registers)
                                                           : tracer.kernel().starting_registers());
    roles.planes += roles.open_planes;
    check_registers(tracer);
  });
}

void end_role() {
  record({Where()}, [&](Tracer& tracer) {
    auto op = llvm::cast<scf::IfOp>(tracer.scope().block->getParentOp());
    tracer.close();
    tracer.open(op.elseBlock(), /*is_loop=*/false);
    tracer.scope().follows_role = true;
    tracer.roles.open_planes = 0;
  });
}

Slot plane_pos_role(Where where) {
  return record({where}, [&](Tracer& tracer) {
    const Roles& roles = open_role(tracer, "a position in a role");
    const Value first = tracer.ops.integer(roles.plane.getType(), roles.planes - roles.open_planes);
    // The minimum changes nothing, but proves the guards of what it indexes.
    return tracer.define(
        DType::u32, tracer.ops.combine(Combiner::min, false, tracer.ops.sub(roles.plane, first),
                                       tracer.ops.integer(first.getType(), roles.open_planes - 1)));
  });
}

void sync_role(Where where) {
  record({where}, [&](Tracer& tracer) {
    const Roles& roles = open_role(tracer, "sync_role");
    if (!tracer.specialization().features.roles) {
      tracer.ops.make<BarrierOp>(ir::Sync::cube);
      return;
    }
    tracer.ops.make<RoleBarrierOp>(roles.planes - roles.open_planes, roles.open_planes,
                                   roles.count);
  });
}

void sync_cluster(Where where) {
  record({where}, [&](Tracer& tracer) { tracer.ops.make<ClusterBarrierOp>(); });
}

} // namespace cube::detail::builder
