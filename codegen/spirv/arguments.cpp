#include "codegen/spirv/arguments.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

void lay_out(KernelOp kernel, Binary& binary) {
  const auto arguments = kernel.getBody()->getArguments();
  for (const mlir::BlockArgument argument : arguments) {
    const bool is_wide = isa<MemoryType>(argument.getType()) || lane_bits(argument.getType()) == 64;
    if (!argument.use_empty())
      binary.arguments.push_back({argument.getArgNumber(), is_wide ? 8U : 4U});
  }
  const auto add_if = [&](bool is_used, unsigned extra, unsigned bytes = 4) {
    if (is_used)
      binary.arguments.push_back({static_cast<unsigned>(arguments.size()) + extra, bytes});
  };
  add_if(contains<OpaqueOp, CastOp>(kernel), zero_slot);
  add_if(llvm::any_of(collect<LoadOp>(kernel), [](LoadOp load) { return load.getGuard(); }),
         spare_slot, 8);
  for (unsigned extra = first_cube_slot; extra < extra_slots; ++extra)
    add_if(kernel.getSplitGrid(), extra);
  // The widest come first, so that all are aligned.
  llvm::sort(binary.arguments, [](auto a, auto b) {
    return std::pair(b.bytes, a.slot) < std::pair(a.bytes, b.slot);
  });
}

} // namespace

void read_arguments(SpirvWriter& out, KernelOp kernel, const TargetInfo& target, Binary& binary,
                    llvm::function_ref<void(unsigned slot, Value bits)> take) {
  lay_out(kernel, binary);
  SmallVector<Type> types;
  SmallVector<uint32_t> offsets;
  uint32_t bytes = 0;
  for (const Binary::Argument argument : binary.arguments) {
    types.push_back(out.getIntegerType(8 * argument.bytes));
    offsets.push_back(std::exchange(bytes, bytes + argument.bytes));
  }
  const auto pushed = [&](ArrayRef<Type> members, size_t number) {
    const Type block =
        spirv::StructType::get(members, ArrayRef(offsets).take_front(members.size()));
    return out.load(out.element(out.global("arguments", block, spirv::StorageClass::PushConstant),
                                members[number], out.word(number)));
  };
  binary.arguments_in_memory = bytes > target.vulkan.push_constant_bytes;
  const Value block = binary.arguments_in_memory ? pushed(out.getI64Type(), 0) : Value();
  for (auto [number, argument] : llvm::enumerate(binary.arguments)) {
    take(argument.slot,
         block ? out.load(out.pointer_to(types[number], out.plus(block, offsets[number])),
                          out.aligned(argument.bytes, false))
               : pushed(types, number));
  }
}

} // namespace cube::ir
