#include "runtime/devices/vulkan/copy.hpp"
#include "ir/build.hpp"

namespace cube::detail::vulkan {

using namespace ir;

Binary copy_kernel(const TargetInfo& target) {
  // Every device takes cubes of this size.
  constexpr int32_t units = 128;
  constexpr auto align = static_cast<unsigned>(copy_alignment);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<CubeDialect>();
  Builder ops(mlir::UnknownLoc::get(&context), &context);
  const mlir::OwningOpRef<KernelOp> kernel =
      ops.make<KernelOp>("copy", ArrayRef<int32_t>{units, 1, 1}, 32U, true, true, false,
                         mlir::IntegerAttr(), mlir::ArrayAttr(), mlir::ArrayAttr(),
                         mlir::DenseI32ArrayAttr(), mlir::DenseI32ArrayAttr(), mlir::IntegerAttr());
  Block& body = kernel.get().getRegion().emplaceBlock();
  const Type memory = MemoryType::get(&context, Space::global, align);
  const Value to = body.addArgument(memory, ops.getLoc());
  const Value from = body.addArgument(memory, ops.getLoc());
  ops.setInsertionPointToEnd(&body);

  const Type word = ops.getI32Type();
  const Value first = ops.add(ops.mul(ops.make<CubePosOp>(word, ir::Axis::x), copy_bytes_per_cube),
                              ops.mul(ops.make<UnitPosOp>(), align));
  SmallVector<std::pair<Value, Value>> loaded;
  for (uint64_t skipped = 0; skipped < copy_bytes_per_cube; skipped += units * copy_alignment) {
    const Value offset = ops.add(first, skipped);
    loaded.emplace_back(offset,
                        ops.make<LoadOp>(with_width(word, 4), from, offset, Value(), align));
  }
  for (const auto& [offset, value] : loaded) ops.make<StoreOp>(value, to, offset, Value(), align);
  return compile(*kernel, target, nullptr);
}

} // namespace cube::detail::vulkan
