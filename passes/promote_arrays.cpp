#include "passes/passes.hpp"
#include "passes/regions.hpp"

#include <unordered_map>

namespace cube::ir {
namespace {

/// The scalar type that every use of `array` agrees on, or null if the array must stay in memory.
Type promotable_scalar(ArrayOp array) {
  Type scalar;
  for (Operation* user : array->getUsers()) {
    const auto access = Access::of(user);
    if (!access || (scalar && element_of(access->type) != scalar)) return {};
    scalar = element_of(access->type);
    const auto offset = constant_of(access->offset);
    if (!offset || offset->urem(bytes_of(scalar)) != 0) return {};
  }
  return scalar;
}

void promote(ArrayOp array, Type scalar) {
  // An access past the end gets variables of its own, which its guard keeps at zero.
  std::unordered_map<uint64_t, Value> variables;
  const auto variable = [&](const Access& access, unsigned lane) {
    const uint64_t number =
        constant_of(access.offset).value_or(APInt()).getZExtValue() / bytes_of(scalar) + lane;
    Value& result = variables[number];
    Builder ops(array);
    if (!result) result = ops.make<VarOp>(ops.zero(scalar));
    return result;
  };
  for (Operation* user : llvm::to_vector(array->getUsers())) {
    const Access access = *Access::of(user); // NOLINT(*-optional-access): see promotable_scalar
    Builder ops(user);
    const Value guard = access.guard() ? access.guard() : ops.boolean(true);
    auto store = dyn_cast<StoreOp>(user);
    Values loaded;
    for (unsigned lane = 0; lane < width_of(access.type); ++lane) {
      const Value place = variable(access, lane);
      const Value old = ops.make<GetOp>(scalar, place);
      if (store) {
        ops.make<SetOp>(place, ops.select(guard, ops.lanes(store.getValue(), lane), old));
      } else {
        loaded.push_back(ops.select(guard, old, ops.zero(scalar)));
      }
    }
    if (!store) user->getResult(0).replaceAllUsesWith(ops.concat(loaded));
    user->erase();
  }
  array.erase();
}

} // namespace

LogicalResult promote_arrays(KernelOp kernel, const TargetInfo& /*target*/) {
  for (const ArrayOp array : collect<ArrayOp>(kernel)) {
    if (const Type scalar = promotable_scalar(array)) promote(array, scalar);
  }
  return mlir::success();
}

} // namespace cube::ir
