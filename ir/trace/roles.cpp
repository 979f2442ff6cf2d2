// Roles, which are runs of planes that each do a job of their own, and clusters.

#include "ir/errors.hpp"
#include "ir/trace/pipelines.hpp"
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

/// The plane's number, on any device.
Value divided_unit_pos(Tracer& tracer) {
  const Value unit = tracer.ops.make<UnitPosOp>();
  return tracer.ops.fold<arith::DivUIOp>(
      unit, tracer.ops.integer(unit.getType(), tracer.specialization().features.plane_dim));
}

void open_branch(Tracer& tracer, Value condition) {
  tracer.open(tracer.ops.make<scf::IfOp>(condition, /*withElseRegion=*/true).thenBlock(),
              /*is_loop=*/false);
}

/// Makes the open planes, which end at `roles.planes`, a role of the hardware's.
void start_role(Tracer& tracer, i64 registers) {
  Roles& roles = tracer.roles;
  ++roles.count;
  if (registers != 0 && !tracer.kernel().getResident()) tracer.kernel().setResident(1);
  tracer.ops.make<RoleOp>(roles.planes - roles.open_planes, roles.open_planes,
                          registers != 0 ? tracer.ops.getI32IntegerAttr(static_cast<i32>(registers))
                                         : nullptr);
}

void check_pipeline_starts(Tracer& tracer) {
  if (tracer.roles.is_pipeline) tracer.refuse("a pipeline runs once");
  if (tracer.scope().parent != nullptr && !tracer.scope().follows_role)
    tracer.refuse("a pipeline runs outside any traced block; put the block inside its run()");
}

const Roles& open_role(Tracer& tracer, const char* name) {
  if (tracer.roles.open_planes == 0) tracer.refuse("{0} is not inside a cube_role", name);
  return tracer.roles;
}

bool depends_on_unit(SmallVector<Value> waiting) {
  llvm::DenseSet<Operation*> seen;
  while (!waiting.empty()) {
    Operation* op = waiting.pop_back_val().getDefiningOp();
    if (op == nullptr || !seen.insert(op).second) continue;
    if (isa<UnitPosOp>(op)) return true;
    llvm::append_range(waiting, op->getOperands());
  }
  return false;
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
    if (roles.has_pipeline) tracer.refuse("a kernel with a pipeline has no cube_role of its own");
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

    if (registers != 0 && features.roles)
      check_request(tracer, static_cast<unsigned>(planes), registers);
    roles.open_planes = static_cast<unsigned>(planes);
    roles.planes += roles.open_planes;
    if (!features.roles) {
      roles.plane = divided_unit_pos(tracer);
      return open_branch(tracer, ops.boolean(true));
    }
    if (roles.count == 0) roles.plane = ops.make<PlanePosOp>();
    open_branch(tracer, ops.compare(Predicate::ult, roles.plane, roles.planes));
    start_role(tracer, registers);
    roles.registers += roles.open_planes * (registers != 0 ? static_cast<unsigned>(registers)
                                                           : tracer.kernel().starting_registers());
    check_registers(tracer);
  });
}

u32 block_depth(Where where) {
  return record({where}, [&](Tracer& tracer) -> u32 { return tracer.scope().depth; });
}

void declare_groups(Where where) {
  record({where}, [&](Tracer& tracer) { tracer.roles.has_groups = true; });
}

void declare_store_without_groups(Where where) {
  record({where}, [&](Tracer& tracer) {
    if (tracer.roles.has_groups)
      tracer.refuse("the TileSchedule has groups, which would write each other's rows of this "
                    "output; pass matmul_output(...).by_groups(schedule)");
  });
}

void declare_pipeline(Where where) {
  record({where}, [&](Tracer& tracer) {
    if (std::exchange(tracer.roles.has_pipeline, true))
      tracer.refuse("a kernel has one pipeline; give it a Feed for each source");
    if (tracer.scope().parent != nullptr)
      tracer.refuse(
          "a pipeline is made outside any traced block or role; put the block inside its run()");
    if (tracer.specialization().cube_dim[0] != tracer.kernel().units())
      tracer.refuse("a kernel with a pipeline needs a cube of pipeline_dim(device, planes)");
  });
}

void freeze_reads(bool on, Where where) {
  record({where, on},
         [&](Tracer& tracer) { tracer.freezing_depth = on ? tracer.scope().depth : 0; });
}

void require_uniform(Slot value, Where where) {
  record({where, value}, [&](Tracer& tracer) {
    if (depends_on_unit({tracer.read(tracer.cell(value))}))
      tracer.refuse("a pipeline's steps and each Feed's TileIndex are the whole cube's, so they "
                    "cannot depend on a unit's or "
                    "a plane's position");
  });
}

void require_whole_cube(Where where) {
  record({where}, [&](Tracer& tracer) {
    SmallVector<Value> conditions;
    for_each_operation(tracer.kernel(), [&](Operation* op) {
      auto exit = dyn_cast<ExitOp>(op);
      if (!exit || exit.getKind() != ir::Exit::kernel) return;
      while ((op = op->getParentOp()) != tracer.kernel())
        llvm::append_range(conditions, op->getOperands());
    });
    if (depends_on_unit(conditions))
      tracer.refuse("a reduction or a scan over a cube needs all its units, but a cube_terminate "
                    "before it depends on the unit; give such units the identity instead");
  });
}

void require_no_end(const char* refusal, Where where) {
  record({where}, [&](Tracer& tracer) {
    for_each_operation(tracer.kernel(), [&](Operation* op) {
      auto exit = dyn_cast<ExitOp>(op);
      if (isa<FailOp>(op) || (exit && exit.getKind() == ir::Exit::kernel))
        throw Error(located(op, refusal));
    });
  });
}

void begin_producer(u32 planes, u32 registers, Where where) {
  record({where, planes, registers}, [&](Tracer& tracer) {
    Roles& roles = tracer.roles;
    check_pipeline_starts(tracer);
    roles.plane = tracer.ops.make<PlanePosOp>();
    roles.planes = planes_in_cube(tracer);
    roles.open_planes = planes;
    open_branch(tracer, tracer.ops.compare(Predicate::uge, roles.plane, roles.planes - planes));
    start_role(tracer, registers);
  });
}

void begin_consumers(u32 planes, u32 registers, Where where) {
  record({where, planes, registers}, [&](Tracer& tracer) {
    Roles& roles = tracer.roles;
    check_pipeline_starts(tracer);
    roles.is_pipeline = true;
    roles.planes = roles.open_planes = planes;
    if (roles.count != 0) return start_role(tracer, registers);
    roles.plane = divided_unit_pos(tracer);
  });
  const Specialization& kernel = specialization_at(where);
  const auto [tracer, replay] = listeners();
  (replay != nullptr ? replay->producer_units : tracer->producer_units) =
      kernel.cube_dim[0] - planes * kernel.features.plane_dim;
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
    if (roles.count == 0) {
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
