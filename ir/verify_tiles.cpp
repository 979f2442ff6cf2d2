// The rules of tile_ops.td that TableGen's constraints cannot state.

#include "ir/dialect.hpp"
#include "ir/fragment_layout.hpp"

namespace cube::ir {

using mlir::success;

namespace {

using Complaint = llvm::function_ref<mlir::InFlightDiagnostic()>;

constexpr unsigned warpgroup_planes = 4;

bool is_stored(Type element) {
  return element.isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth());
}

/// Whether a tile that is this operand is stored with its K along the rows.
bool is_k_major(TileType tile, FragmentUse use) {
  return tile.is_transposed() == (use == FragmentUse::right);
}

LogicalResult verify_accumulator(Operation* op, FragmentType type, ValueRange words) {
  if (type.getUse() == FragmentUse::accumulator && type.element_bytes() == 4 &&
      words.size() == type.words())
    return success();
  return op->emitOpError("needs the words of an accumulator");
}

LogicalResult verify_wgmma_tile(Operation* op, TileType tile, FragmentUse use) {
  if (tile.getPanelBytes() < 32) return op->emitOpError("needs panels of 32 bytes or more");
  if (!is_k_major(tile, use) && tile.element_bytes() != 2)
    return op->emitOpError("needs f32 and 8-bit tiles that are stored along K");
  return success();
}

LogicalResult verify_copy(Operation* op, ValueRange corner, TileType tile) {
  auto kernel = op->getParentOfType<KernelOp>();
  if (!kernel || !kernel.getTensorMaps()) return op->emitOpError("needs a kernel with tensor_maps");
  if (corner.size() < 2 || corner.size() > (isa<TensorLoadOp>(op) ? 6 : 5))
    return op->emitOpError("needs 2 to 5 coordinates, or 6 to load by im2col");
  if (tile.is_transposed() || tile.row_bytes() % tile.getPanelBytes() != 0)
    return op->emitOpError("needs a row_major tile of whole panels");
  return success();
}

template <class Op>
LogicalResult verify_bulk(Op op) {
  if (op.getBuffer().getType().getSpace() == Space::global &&
      op.getShared().template getDefiningOp<SharedOp>())
    return success();
  return op.emitOpError("copies between a buffer and shared memory");
}

LogicalResult verify_planes(Operation* op, unsigned first, unsigned planes) {
  auto kernel = op->getParentOfType<KernelOp>();
  if (kernel && uint64_t{first} + planes <= kernel.units() / warp_units) return success();
  return op->emitOpError("names planes that the cube does not have");
}

} // namespace

LogicalResult TileType::verify(Complaint emitError, unsigned rows, unsigned columns, Type element,
                               Order order, unsigned panel_bytes, unsigned panel_stride) {
  if (!is_stored(element)) return emitError() << "a tile cannot hold " << element;
  if (order == Order::column_major) std::swap(rows, columns);
  if (std::min(rows, columns) == 0 || std::max(rows, columns) > 1U << 20U || rows % 8 != 0 ||
      columns * element.getIntOrFloatBitWidth() % 128 != 0)
    return emitError() << "a tile is stored in eights of rows, each a multiple of 16 bytes";
  if (!llvm::is_contained({16U, 32U, 64U, 128U}, panel_bytes) || panel_stride < rows * panel_bytes)
    return emitError() << "a tile's panels are 16, 32, 64 or 128 bytes wide, and lie apart";
  return success();
}

LogicalResult FragmentType::verify(Complaint emitError, FragmentUse use, unsigned rows,
                                   unsigned columns, Type element) {
  if (!is_stored(element) || element.isInteger(64) ||
      (use == FragmentUse::accumulator && element.getIntOrFloatBitWidth() < 32))
    return emitError() << "this fragment cannot hold " << element;
  const Position atom = atom_of(static_cast<MatrixUse>(use), element.getIntOrFloatBitWidth() / 8);
  if (std::min(rows, columns) == 0 || std::max(rows, columns) > longest_fragment ||
      rows % atom.row != 0 || columns % atom.column != 0) {
    return emitError() << "this fragment is a multiple of " << atom.row << " x " << atom.column
                       << " up to 256 x 256";
  }
  return success();
}

LogicalResult TileOp::verify() {
  if (!getMemory().getDefiningOp<SharedOp>()) return emitOpError("needs shared memory");
  return success();
}

LogicalResult LoadMatrixOp::verify() {
  const TileType tile = getTile().getType();
  const FragmentType fragment = getFragment();
  if (fragment.getUse() == FragmentUse::accumulator || tile.getRows() != fragment.getRows() ||
      tile.getColumns() != fragment.getColumns() || tile.getElement() != fragment.getElement())
    return emitOpError("gives an operand with the tile's shape and element");
  if (tile.element_bytes() == 8) return emitOpError("does not load 64-bit elements");
  if (!is_k_major(tile, fragment.getUse()) && tile.element_bytes() != 2)
    return emitOpError("transposes only 16-bit elements");
  return success();
}

LogicalResult StoreMatrixOp::verify() {
  const TileType tile = getTile().getType();
  const FragmentType fragment = getFragment();
  if (fragment.getUse() == FragmentUse::left && getWords().size() == fragment.words() &&
      tile.getRows() == fragment.getRows() && tile.getColumns() == fragment.getColumns() &&
      tile.getElement() == fragment.getElement() && tile.element_bytes() == 2)
    return success();
  return emitOpError("takes the words of a 16-bit left operand with the tile's shape and element");
}

LogicalResult MmaOp::verify() {
  const size_t each = getType() == MmaType::f64 ? 2 : 1;
  if (getValues().size() == 10 * each && getNumResults() == 4 * each) return success();
  return emitOpError("takes ten words and gives four, or twice as many of f64");
}

LogicalResult CooperativeMmaOp::verify() {
  if (!llvm::is_contained({MmaType::f16, MmaType::bf16, MmaType::s8}, getType()))
    return emitOpError("takes f16, bf16 or s8");
  if (getLeft().empty() || getRight().empty() || getAccumulator().empty() ||
      getNumResults() != getAccumulator().size())
    return emitOpError("takes words of each matrix, and gives as many as the accumulator has");
  return success();
}

LogicalResult ArrayMmaOp::verify() {
  if (getType() == MmaType::tf32 || getType() == MmaType::f64)
    return emitOpError("takes numbers of 8 or 16 bits");
  if (!llvm::all_of(getOperands(), [](Value x) { return x.getDefiningOp<ArrayOp>() != nullptr; }))
    return emitOpError("takes arrays");
  const unsigned atom = getType() == MmaType::f16 || getType() == MmaType::bf16 ? 16 : 32;
  if (getRows() * getColumns() * getDepth() == 0 || getRows() % 16 != 0 || getColumns() % 8 != 0 ||
      getDepth() % atom != 0)
    return emitOpError("takes whole atoms");
  return success();
}

LogicalResult MmaAsyncOp::verify() {
  const TileType right = getRight().getType();
  const Type element = right.getElement();
  const unsigned k_bytes = right.getRows() * right.element_bytes();
  if (failed(verify_accumulator(*this, getFragment(), getAccumulator()))) return mlir::failure();
  if (!element.isF16() && !element.isBF16() && !element.isF32() && !element.isInteger(8) &&
      !isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(element))
    return emitOpError("does not multiply ") << element;
  if (getFragment().getElement().isInteger() != element.isInteger() ||
      getFragment().getRows() != 16 || getFragment().getColumns() != right.getColumns() ||
      k_bytes % 32 != 0)
    return emitOpError("needs a K of whole 32 bytes, and an accumulator of 16 x N that suits it");
  const TileType left = getLeftTile() ? getLeftTile().getType() : nullptr;
  if (left ? !getLeftWords().empty() || left.getElement() != element || left.getRows() != 64 ||
                 left.getColumns() != right.getRows()
           : getLeftWords().size() != k_bytes / 8)
    return emitOpError("needs a left tile of 64 x K, or the words of 16 x K");
  if (left && failed(verify_wgmma_tile(*this, left, FragmentUse::left))) return mlir::failure();
  return verify_wgmma_tile(*this, right, FragmentUse::right);
}

LogicalResult MmaWaitOp::verify() {
  return verify_accumulator(*this, getFragment(), getAccumulator());
}

LogicalResult TensorLoadOp::verify() {
  return verify_copy(*this, getCorner(), getTile().getType());
}

LogicalResult TensorStoreOp::verify() {
  return verify_copy(*this, getCorner(), getTile().getType());
}

LogicalResult BulkLoadOp::verify() { return verify_bulk(*this); }

LogicalResult BulkStoreOp::verify() { return verify_bulk(*this); }

LogicalResult RoleOp::verify() {
  if (const auto registers = getRegisters()) {
    if (*registers < 24 || *registers > 256 || *registers % 8 != 0)
      return emitOpError("keeps 24 to 256 registers in steps of 8");
    if (getFirst() % warpgroup_planes != 0 || getPlanes() % warpgroup_planes != 0)
      return emitOpError("moves registers only between whole warpgroups");
  }
  return verify_planes(*this, getFirst(), getPlanes());
}

LogicalResult RoleBarrierOp::verify() { return verify_planes(*this, getFirst(), getPlanes()); }

} // namespace cube::ir
