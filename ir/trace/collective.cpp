// Topology, barriers and planes.

#include "ir/trace/record.hpp"

namespace cube::detail::builder {

using namespace ir;

namespace {

Value unit_position(Tracer& tracer, ir::Axis axis) {
  Builder& ops = tracer.ops;
  const auto [x, y, z] = tracer.specialization().cube_dim;
  const u32 units = x * y * z;
  const auto number = static_cast<size_t>(axis);
  const u32 stride = std::array<u32, 4>{1, x, x * y, 1}.at(number);
  const u32 extent = std::array<u32, 4>{x, y, z, units}.at(number);
  const Type type = ops.getI32Type();
  if (extent == 1) return ops.zero(type);
  const Value position = ops.fold<arith::DivUIOp>(ops.make<UnitPosOp>(), ops.integer(type, stride));
  if (stride * extent == units) return position;
  return ops.make<arith::RemUIOp>(position, ops.integer(type, extent));
}

} // namespace

Slot position(Position position, Axis axis, Where where) {
  return record({where, position, axis}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const auto along = static_cast<ir::Axis>(axis);
    const Type index = ops.getIndexType();
    if (position == Position::unit) return tracer.define(DType::u32, unit_position(tracer, along));
    if (position == Position::cube_count) {
      return tracer.define(DType::usize, ops.make<CubeCountOp>(index, along));
    }
    const Value cube = ops.make<CubePosOp>(index, along);
    if (position == Position::cube) return tracer.define(DType::usize, cube);
    const Value first = ops.mul(cube, cube_dim(axis, where));
    return tracer.define(DType::usize,
                         ops.add(first, ops.convert(unit_position(tracer, along), index)));
  });
}

u32 cube_dim(Axis axis, Where where) {
  auto [x, y, z] = specialization_at(where).cube_dim;
  const auto [tracer, replay] = listeners();
  x -= replay != nullptr ? replay->producer_units : tracer->producer_units;
  return std::array{x, y, z, x * y * z}.at(static_cast<size_t>(axis));
}

u32 cluster_dim(Axis axis, Where where) {
  const std::array<u32, 3>& sides = specialization_at(where).cluster;
  return axis == Axis::all ? sides[0] * sides[1] * sides[2] : sides.at(static_cast<size_t>(axis));
}

Features features(Where where) { return specialization_at(where).features; }

void barrier(Sync scope, Where where) {
  record({where, scope}, [&](Tracer& tracer) {
    if (scope != Sync::plane && tracer.roles.is_pipeline) {
      if (scope == Sync::storage)
        tracer.refuse("sync_storage cannot follow a pipeline's run(); put it before that");
      return sync_role(where);
    }
    if (scope != Sync::plane && tracer.roles.planes != 0) {
      tracer.refuse(
          "the planes of other roles never reach this barrier; use sync_role(), or put it "
          "before the first cube_role");
    }
    tracer.ops.make<BarrierOp>(static_cast<ir::Sync>(scope));
  });
}

void require_whole_plane(Where where) {
  if (!specialization_at(where).keep_guards) return;
  record({where}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const u64 all = llvm::maskTrailingOnes<u64>(tracer.specialization().features.plane_dim);
    const Value is_part = ops.compare(Predicate::ne, ops.make<BallotOp>(ops.boolean(true)), all);
    auto branch = ops.make<scf::IfOp>(is_part, /*withElseRegion=*/false);
    Builder(branch.thenBlock()->getTerminator())
        .make<FailOp>("only a part of the plane is here, and a fragment needs all its units");
  });
}

Slot ballot(Operand vote, Where where) {
  return record({where, vote}, [&](Tracer& tracer) {
    return tracer.define(DType::u64, tracer.ops.make<BallotOp>(tracer.truth(vote)));
  });
}

Slot shuffle(Slot value, Slot source, Where where) {
  return record({where, value, source}, [&](Tracer& tracer) {
    Cell& own = tracer.cell(value);
    const Value sent = tracer.read(own);
    return tracer.define(own.type,
                         tracer.ops.make<ShuffleOp>(sent, tracer.read(tracer.cell(source))));
  });
}

Slot plane_reduce(Scan scan, Reduction reduction, Slot value, Where where) {
  return record({where, scan, reduction, value}, [&](Tracer& tracer) {
    Cell& own = tracer.cell(value);
    return tracer.define(own.type,
                         tracer.ops.make<PlaneReduceOp>(static_cast<ir::Scan>(scan),
                                                        static_cast<Combiner>(reduction),
                                                        tracer.read(own), is_signed(own.type)));
  });
}

} // namespace cube::detail::builder
