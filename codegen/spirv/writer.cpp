#include "codegen/spirv/writer.hpp"
#include "codegen/spirv/binary.hpp"

namespace cube::ir {

SpirvWriter::SpirvWriter(mlir::Location loc, StringRef entry)
    : Builder(loc, loc.getContext()), entry_(mlir::FlatSymbolRefAttr::get(getContext(), entry)) {
  load_spirv_dialect(*getContext());
  module_ = emit("module", {}, {},
                 {attribute<spirv::AddressingModelAttr>(
                      "addressing_model", spirv::AddressingModel::PhysicalStorageBuffer64),
                  attribute<spirv::MemoryModelAttr>("memory_model", spirv::MemoryModel::Vulkan)},
                 {}, true);
  createBlock(&module_->getRegion(0));
  function_ = emit(
      "func", {}, {},
      {{"function_type", mlir::TypeAttr::get(getFunctionType({}, {}))},
       {"sym_name", entry_.getAttr()},
       attribute<spirv::FunctionControlAttr>("function_control", spirv::FunctionControl::None)},
      {}, true);
  createBlock(&function_->getRegion(0));
  using enum spirv::Capability;
  capabilities_ = {Shader, Int64, PhysicalStorageBufferAddresses, VulkanMemoryModel};
}

Operation* SpirvWriter::emit(StringRef name, Type result, ValueRange operands,
                             Attributes attributes, mlir::BlockRange successors, bool has_region) {
  mlir::OperationState state(getLoc(), "spirv." + name.str(), operands,
                             result ? mlir::TypeRange(result) : mlir::TypeRange(), attributes,
                             successors);
  if (has_region) state.addRegion();
  return OpBuilder::create(state);
}

Value SpirvWriter::op(StringRef name, Type result, ValueRange operands, Attributes attributes) {
  Operation* made = emit(name, result, operands, attributes);
  return result ? made->getResult(0) : Value();
}

Value SpirvWriter::constant(mlir::TypedAttr value) {
  return op("Constant", value.getType(), {}, {{"value", value}});
}

Value SpirvWriter::number(Type type, uint64_t value) {
  const auto lane = getIntegerAttr(element_of(type), APInt(64, value).trunc(lane_bits(type)));
  if (width_of(type) == 1) return constant(lane);
  return constant(mlir::DenseElementsAttr::get(llvm::cast<mlir::VectorType>(type), lane));
}

Value SpirvWriter::lane(Value vector, unsigned index) {
  return op("CompositeExtract", element_of(vector), vector,
            {{"indices", getI32ArrayAttr(static_cast<int32_t>(index))}});
}

Value SpirvWriter::load(Value pointer, Attributes access) {
  return op("Load", llvm::cast<spirv::PointerType>(pointer.getType()).getPointeeType(), pointer,
            access);
}

void SpirvWriter::store(Value pointer, Value value, Attributes access) {
  op("Store", {}, {pointer, value}, access);
}

Value SpirvWriter::element(Value pointer, Type type, Value index) {
  const auto storage = llvm::cast<spirv::PointerType>(pointer.getType()).getStorageClass();
  return op("AccessChain", spirv::PointerType::get(type, storage), {pointer, index});
}

Value SpirvWriter::variable(Type type, mlir::ArrayAttr contents) {
  const InsertionGuard guard(*this);
  setInsertionPointToStart(&function_->getRegion(0).front());
  constexpr auto storage = spirv::StorageClass::Function;
  Values initializer;
  if (contents) initializer.push_back(op("Constant", type, {}, {{"value", contents}}));
  return op("Variable", spirv::PointerType::get(type, storage), initializer,
            attribute<spirv::StorageClassAttr>("storage_class", storage));
}

Value SpirvWriter::global(StringRef name, Type type, spirv::StorageClass storage) {
  const auto symbol = mlir::FlatSymbolRefAttr::get(getContext(), name);
  const Type pointer = spirv::PointerType::get(type, storage);
  if (globals_.insert(symbol)) {
    const InsertionGuard guard(*this);
    setInsertionPoint(function_);
    SmallVector<mlir::NamedAttribute> attributes{{"type", mlir::TypeAttr::get(pointer)},
                                                 {"sym_name", symbol.getAttr()}};
    if (storage == spirv::StorageClass::Input)
      attributes.emplace_back("built_in", symbol.getAttr());
    op("GlobalVariable", {}, {}, attributes);
  }
  return op("mlir.addressof", pointer, {}, {{"variable", symbol}});
}

Value SpirvWriter::input(StringRef built_in, Type type) {
  return load(global(built_in, type, spirv::StorageClass::Input));
}

/// The blocks of a new selection or loop. The last one merges.
SmallVector<Block*> SpirvWriter::construct(StringRef name, mlir::NamedAttribute control,
                                           size_t blocks) {
  Operation* made = emit(name, {}, {}, control, {}, true);
  const InsertionGuard guard(*this);
  SmallVector<Block*> all(blocks);
  for (Block*& block : all) block = createBlock(&made->getRegion(0), made->getRegion(0).end());
  op("mlir.merge", {}, {});
  return all;
}

void SpirvWriter::jump(Value condition, Block* yes, Block* no) {
  emit("BranchConditional", {}, condition,
       {{"operandSegmentSizes", getDenseI32ArrayAttr({1, 0, 0})}}, {yes, no});
}

void SpirvWriter::when(Value condition, llvm::function_ref<void()> then,
                       llvm::function_ref<void()> otherwise) {
  const auto blocks = construct(
      "mlir.selection",
      attribute<spirv::SelectionControlAttr>("selection_control", spirv::SelectionControl::None),
      otherwise ? 4 : 3);
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(blocks[0]);
  jump(condition, blocks[1], blocks[2]);
  for (auto [block, side] :
       llvm::zip(ArrayRef(blocks).drop_front().drop_back(), std::array{then, otherwise})) {
    setInsertionPointToEnd(block);
    side();
    jump(blocks.back());
  }
}

void SpirvWriter::repeat(llvm::function_ref<Value()> body) {
  enum Part : uint8_t { entry, header, iteration, again, merge, parts };
  const auto blocks =
      construct("mlir.loop",
                attribute<spirv::LoopControlAttr>("loop_control", spirv::LoopControl::None), parts);
  const InsertionGuard guard(*this);
  for (const auto& [from, to] : {std::pair(entry, header), {header, iteration}, {again, header}}) {
    setInsertionPointToEnd(blocks[from]);
    jump(blocks[to]);
  }
  setInsertionPointToEnd(blocks[iteration]);
  jump(body(), blocks[again], blocks[merge]);
}

void SpirvWriter::execution_mode(spirv::ExecutionMode mode, ArrayRef<int32_t> values) {
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(function_->getBlock());
  op("ExecutionMode", {}, {},
     {{"fn", entry_},
      attribute<spirv::ExecutionModeAttr>("execution_mode", mode),
      {"values", getI32ArrayAttr(values)}});
}

Operation* SpirvWriter::finish() {
  op("Return", {}, {});
  setInsertionPointAfter(function_);
  op("EntryPoint", {}, {},
     {attribute<spirv::ExecutionModelAttr>("execution_model", spirv::ExecutionModel::GLCompute),
      {"fn", entry_},
      {"interface", getArrayAttr(globals_.getArrayRef())}});
  module_->setAttr("vce_triple",
                   spirv::VerCapExtAttr::get(spirv::Version::V_1_5, llvm::to_vector(capabilities_),
                                             llvm::to_vector(extensions_), getContext()));
  return *module_;
}

} // namespace cube::ir
