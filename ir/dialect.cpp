#include "ir/dialect.hpp"
#include "ir/registers.hpp"

#include <mlir/IR/DialectImplementation.h>

#include <cube_dialect.cpp.inc>
#include <cube_enum.cpp.inc>
#define GET_TYPEDEF_CLASSES
#include <cube_typedef.cpp.inc>
#define GET_OP_CLASSES
#include <cube_op.cpp.inc>

namespace cube::ir {

void CubeDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include <cube_typedef.cpp.inc>
      >();
  addOperations<
#define GET_OP_LIST
#include <cube_op.cpp.inc>
      >();
}

Operation* CubeDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                            Type type, mlir::Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

unsigned KernelOp::units() {
  const ArrayRef<int32_t> dim = getCubeDim();
  return static_cast<unsigned>(dim[0] * dim[1] * dim[2]);
}

unsigned KernelOp::starting_registers() {
  return ir::starting_registers(units(), getResident().value_or(1));
}

DType CooperativeMmaOp::operand_type() {
  if (getType() == MmaType::s8) return DType::i8;
  return getType() == MmaType::f16 ? DType::f16 : DType::bf16;
}

bool ProxyFenceOp::is_idle() {
  const auto is_by_units = [](Operation* user) {
    if (!isa<TileOp>(user)) return !isa<ProxyFenceOp>(user);
    return llvm::any_of(user->getUsers(), llvm::IsaPred<LoadMatrixOp, StoreMatrixOp>);
  };
  return !getMemories().empty() && llvm::none_of(getMemories(), [&](Value memory) {
    return llvm::any_of(memory.getUsers(), is_by_units);
  });
}

NextOp LoopOp::next() { return llvm::cast<NextOp>(getBody()->getTerminator()); }

unsigned width_of(Type type) {
  const auto vector = dyn_cast<mlir::VectorType>(type);
  return vector ? static_cast<unsigned>(vector.getNumElements()) : 1;
}

Type with_width(Type like, unsigned width) {
  return width == 1 ? element_of(like) : mlir::VectorType::get({width}, element_of(like));
}

unsigned lane_bits(Type type) {
  const Type element = element_of(type);
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

std::optional<APInt> constant_of(Value value) {
  APInt result;
  if (mlir::matchPattern(value, mlir::m_ConstantInt(&result))) return result;
  return std::nullopt;
}

bool is_constant(Value value, uint64_t expected) {
  const auto constant = constant_of(value);
  return constant && *constant == expected;
}

std::optional<Access> Access::of(Operation* op) {
  if (auto load = dyn_cast<LoadOp>(op)) {
    return Access{load.getMemory(), load.getOffset(), load.getGuardMutable(), load.getType(),
                  load.getAlign()};
  }
  if (auto store = dyn_cast<StoreOp>(op)) {
    return Access{store.getMemory(), store.getOffset(), store.getGuardMutable(),
                  store.getValue().getType(), store.getAlign()};
  }
  if (auto atomic = dyn_cast<AtomicOp>(op)) {
    return Access{atomic.getMemory(), atomic.getOffset(), atomic.getGuardMutable(),
                  atomic.getType(), bytes_of(atomic.getType())};
  }
  return std::nullopt;
}

FunctionOp CallOp::function() {
  for (FunctionOp function : (*this)->getParentOfType<KernelOp>().getOps<FunctionOp>())
    if (function.getNumber() == getCallee()) return function;
  return nullptr;
}

bool is_cube_barrier(Operation* op) {
  auto barrier = dyn_cast<BarrierOp>(op);
  return barrier && barrier.getScope() != Sync::plane;
}

bool has_cube_barrier(KernelOp kernel) { return any_operation(kernel, is_cube_barrier); }

unsigned cubes_in_cluster(KernelOp kernel) {
  unsigned cubes = 1;
  for (const int32_t side : kernel.getCluster().value_or(ArrayRef<int32_t>()))
    cubes *= static_cast<unsigned>(side);
  return cubes;
}

bool is_asynchronous(Operation* op) {
  return isa<MmaAsyncOp, MmaWaitOp, MbarrierInitOp, MbarrierArriveOp, MbarrierExpectOp,
             MbarrierCompleteOp, MbarrierWaitOp, TensorLoadOp, TensorStoreOp, BulkLoadOp,
             BulkStoreOp, CopyWaitOp, ProxyFenceOp, PlanePosOp, RoleOp, RoleBarrierOp,
             ClusterBarrierOp>(op);
}

bool is_intrinsic(Operation* op) {
  return is_asynchronous(op) || isa<InlinePtxOp, LoadMatrixOp, StoreMatrixOp, MmaOp,
                                    CooperativeMmaOp, LoadCommitOp, LoadWaitOp>(op);
}

std::pair<Value, uint64_t> split_displacement(Value offset) {
  auto sum = offset.getDefiningOp<arith::AddIOp>();
  const auto constant = sum ? constant_of(sum.getRhs()) : std::nullopt;
  if (!constant || constant->isNegative()) return {offset, 0};
  return {sum.getLhs(), constant->getZExtValue()};
}

bool is_async_store(Operation* op) {
  auto store = dyn_cast<StoreOp>(op);
  return store && store.getAsync();
}

bool is_written(Value memory) {
  return llvm::any_of(memory.getUsers(), [&](Operation* user) {
    auto copy = dyn_cast<BulkLoadOp>(user);
    return copy ? memory == copy.getShared() : !isa<LoadOp, AddressOp, PrefetchOp>(user);
  });
}

} // namespace cube::ir
