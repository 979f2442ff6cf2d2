// Tiles, fragments, tensor cores, TMA, mbarriers, roles and clusters. Most are for planes of 32
// units. Apart from `cube.tile` they declare no effects, so no pass moves or merges them.

def Cube_Use : Cube_Enum<"FragmentUse", ["left", "right", "accumulator"]>;
def Cube_Order : Cube_Enum<"Order", ["row_major", "column_major"]>;
def Cube_MmaType : Cube_Enum<"MmaType", ["f16", "bf16", "tf32", "s8", "u8", "s8_u8", "u8_s8", "f64"]>;

//===----------------------------------------------------------------------===//
// Tiles and fragments
//===----------------------------------------------------------------------===//

def Cube_TileType : TypeDef<Cube_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "tile";
  let description = [{
    A matrix in shared memory. Its stored rows, which are its columns if it is `column_major`, are
    cut into panels of `panel_bytes`. A panel holds that much of every row, and the next one starts
    `panel_stride` bytes on. Within a row of a panel, the 16-byte pieces are swizzled by the row's
    number, as TMA and wgmma expect.
  }];
  let parameters = (ins "unsigned":$rows, "unsigned":$columns, "::mlir::Type":$element,
                        EnumParameter<Cube_Order>:$order, "unsigned":$panel_bytes,
                        "unsigned":$panel_stride);
  let assemblyFormat = [{
    `<` $rows `x` $columns `x` $element `,` $order `,` `panel` $panel_bytes `,`
    `stride` $panel_stride `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool is_transposed() const { return getOrder() == Order::column_major; }
    unsigned element_bytes() const { return getElement().getIntOrFloatBitWidth() / 8; }
    unsigned stored_rows() const { return is_transposed() ? getColumns() : getRows(); }
    unsigned row_bytes() const {
      return (is_transposed() ? getRows() : getColumns()) * element_bytes();
    }
  }];
}

def Cube_FragmentType : TypeDef<Cube_Dialect, "Fragment"> {
  let mnemonic = "fragment";
  let summary = "fragment";
  let description = [{
    A matrix in the registers of a plane. Operations take and give a unit's part as 32-bit words,
    so that loops carry it like any other values. `FragmentLayout` says which elements those are.
  }];
  let parameters = (ins EnumParameter<Cube_Use>:$use, "unsigned":$rows, "unsigned":$columns,
                        "::mlir::Type":$element);
  let assemblyFormat = "`<` $use `,` $rows `x` $columns `x` $element `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    unsigned element_bytes() const { return getElement().getIntOrFloatBitWidth() / 8; }
    unsigned words() const { return getRows() * getColumns() * element_bytes() / 128; }
  }];
}

def Cube_FragmentAttr : TypeAttrBase<"::cube::ir::FragmentType", "fragment type">;

// Its results are the words of its `fragment`.
class Cube_FragmentOp<string mnemonic, list<Trait> traits = []>
    : Cube_Op<mnemonic, traits # [InferTypeOpAdaptor]> {
  let results = (outs Variadic<I32>:$words);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext* context, std::optional<::mlir::Location>, Adaptor op,
        ::llvm::SmallVectorImpl<::mlir::Type>& types) {
      if (!op.getFragmentAttr()) return ::mlir::failure();
      const auto fragment = ::llvm::dyn_cast<FragmentType>(op.getFragmentAttr().getValue());
      if (fragment) types.assign(fragment.words(), ::mlir::IntegerType::get(context, 32));
      return ::mlir::success(fragment != nullptr);
    }
  }];
}

def Cube_TileOp : Cube_Op<"tile", [Pure]> {
  let summary = "The tile whose first panel is at byte `start`, less its first `skipped` bytes";
  let arguments = (ins Cube_MemoryType:$memory, I32:$start, I32:$skipped);
  let results = (outs Cube_TileType:$result);
  let assemblyFormat = [{
    $memory `[` $start `]` `skip` $skipped attr-dict
    `:` qualified(type($memory)) `to` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Cube_LoadMatrixOp : Cube_FragmentOp<"load_matrix"> {
  let summary = "A whole plane reads an operand of `cube.mma` from a tile; PTX's ldmatrix";
  let arguments = (ins Cube_TileType:$tile, Cube_FragmentAttr:$fragment);
  let assemblyFormat = "$tile `:` qualified(type($tile)) `to` $fragment attr-dict";
}

def Cube_StoreMatrixOp : Cube_Op<"store_matrix"> {
  let summary = "A whole plane writes a left operand of 16-bit elements to a tile; PTX's stmatrix";
  let arguments = (ins Cube_TileType:$tile, Variadic<I32>:$words, Cube_FragmentAttr:$fragment);
  let assemblyFormat = "`(` $words `)` `:` $fragment `to` $tile `:` qualified(type($tile)) attr-dict";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def Cube_MmaOp : Cube_Op<"mma"> {
  let summary = "A whole plane computes `left * right + accumulator`, of 16 x 8";
  let description = [{
    K is 32 bytes of `type`. The values are a unit's words of the three fragments: four, two and
    four. With `f64`, K is 8 and there are twice as many.
  }];
  let arguments = (ins Cube_MmaType:$type, Variadic<I32>:$values);
  let results = (outs Variadic<I32>:$results);
  let assemblyFormat = "$type `(` $values `)` attr-dict `:` type($results)";
  let hasVerifier = 1;
}

def Cube_CooperativeMmaOp : Cube_Op<"cooperative_mma", [AttrSizedOperandSegments]> {
  let summary = "`cube.mma` in the shape and the layouts of the target's `CooperativeMma`";
  let description = "A unit's elements of each matrix are packed into words, in the driver's order.";
  let arguments = (ins Cube_MmaType:$type, Variadic<I32>:$left, Variadic<I32>:$right,
                       Variadic<I32>:$accumulator);
  let results = (outs Variadic<I32>:$results);
  let assemblyFormat = [{
    $type `(` $left `)` `,` `(` $right `)` `,` `(` $accumulator `)` attr-dict `:` type($results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = "DType operand_type();";
}

def Cube_ArrayMmaOp : Cube_Op<"array_mma"> {
  let summary = "A CPU's plane adds the product of two fragments to a third";
  let description = "Each is a whole `cube.array`, with a word for each of a unit's elements.";
  let arguments = (ins Cube_MmaType:$type, Cube_MemoryType:$left, Cube_MemoryType:$right,
                       Cube_MemoryType:$accumulator, I32Attr:$rows, I32Attr:$columns,
                       I32Attr:$depth);
  let assemblyFormat = "$type operands attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Cube_MmaAsyncOp : Cube_FragmentOp<"mma_async", [AttrSizedOperandSegments]> {
  let summary = "A warpgroup, which is four planes, starts a matmul of 64 rows; PTX's wgmma";
  let description = [{
    Each plane has 16 rows of the accumulator, which counts as zero unless it `adds`. The left
    operand is a tile of 64 rows, or each plane's 16 as words. Until a `cube.mma_wait` has seen the
    matmul end, its tiles must not change, and its results may go only to these two operations.
  }];
  let arguments = (ins Optional<Cube_TileType>:$left_tile, Variadic<I32>:$left_words,
                       Cube_TileType:$right, Variadic<I32>:$accumulator, I1:$adds,
                       Cube_FragmentAttr:$fragment);
  let assemblyFormat = [{
    ($left_tile^ `:` qualified(type($left_tile)))? (`(` $left_words^ `)`)? `,`
    $right `:` qualified(type($right)) `,` `(` $accumulator `)` `if` $adds `:` $fragment attr-dict
  }];
}

def Cube_Pending : ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<7>]>;

def Cube_MmaWaitOp : Cube_FragmentOp<"mma_wait"> {
  let summary = "Waits for all but the plane's last `pending` `cube.mma_async`s";
  let description = "The accumulator passes through, so that no use of it moves before the wait.";
  let arguments = (ins Variadic<I32>:$accumulator, Cube_Pending:$pending,
                       Cube_FragmentAttr:$fragment);
  let assemblyFormat = "`(` $accumulator `)` `pending` $pending `:` $fragment attr-dict";
}

//===----------------------------------------------------------------------===//
// mbarriers. Each is 8 bytes of shared memory, and is named by their address.
//===----------------------------------------------------------------------===//

def Cube_MbarrierInitOp : Cube_Op<"mbarrier_init"> {
  let summary = "One unit sets up `count` mbarriers in a row, whose phases take `arrivals` each";
  let arguments = (ins I32:$barrier, ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1024>]>:$count,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1048575>]>:$arrivals);
  let assemblyFormat = "$barrier `count` $count `arrivals` $arrivals attr-dict";
}

def Cube_MbarrierArriveOp : Cube_Op<"mbarrier_arrive"> {
  let summary = "Arrives, in this cube or in another of the cluster, and releases earlier accesses";
  let arguments = (ins I32:$barrier, Optional<I32>:$cube);
  let assemblyFormat = "$barrier (`in` $cube^)? attr-dict";
}

def Cube_MbarrierExpectOp : Cube_Op<"mbarrier_expect"> {
  let summary = "Makes the current phase wait for so many more bytes of copies";
  let arguments = (ins I32:$barrier, I32:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict";
}

def Cube_MbarrierCompleteOp : Cube_Op<"mbarrier_complete"> {
  let summary = "Counts bytes that the unit has copied itself, and releases earlier accesses";
  let arguments = (ins I32:$barrier, I32:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict";
}

def Cube_MbarrierWaitOp : Cube_Op<"mbarrier_wait"> {
  let summary = "Waits until the current phase's lowest bit is not that of `phase`, and acquires";
  let arguments = (ins I32:$barrier, I32:$phase);
  let assemblyFormat = "$barrier `phase` $phase attr-dict";
}

//===----------------------------------------------------------------------===//
// TMA. A map is one of the kernel's `tensor_maps`, and a corner has its outermost axis first.
//===----------------------------------------------------------------------===//

def Cube_TensorLoadOp : Cube_Op<"tensor_load", [AttrSizedOperandSegments]> {
  let summary = "Starts a copy to a tile, whose bytes an mbarrier counts";
  let description = [{
    What lies outside the tensor is zero. With `cubes`, it goes to the same tile and mbarrier of
    each cube of the cluster that has a bit there. Six coordinates are those of an im2col map:
    four of the first pixel, and the tap's two offsets.
  }];
  let arguments = (ins I64:$map, Variadic<I32>:$corner, Cube_TileType:$tile, I32:$barrier,
                       Optional<I32>:$cubes);
  let assemblyFormat = [{
    $map `[` $corner `]` `to` $tile `signal` $barrier (`multicast` $cubes^)? attr-dict
    `:` qualified(type($tile))
  }];
  let hasVerifier = 1;
}

def Cube_TensorStoreOp : Cube_Op<"tensor_store"> {
  let summary = "Starts a copy from a tile, without what lies outside the tensor";
  let arguments = (ins I64:$map, Variadic<I32>:$corner, Cube_TileType:$tile);
  let assemblyFormat = "$tile `to` $map `[` $corner `]` attr-dict `:` qualified(type($tile))";
  let hasVerifier = 1;
}

// These move `bytes` from and to byte offsets. Unless there are none, both addresses and the count
// are multiples of 16.
class Cube_BulkOp<string mnemonic> : Cube_Op<mnemonic> {
  dag copy = (ins Cube_MemoryType:$buffer, I64:$buffer_offset, Cube_MemoryType:$shared,
                  I32:$shared_offset, I32:$bytes);
  let hasVerifier = 1;
}

def Cube_BulkLoadOp : Cube_BulkOp<"bulk_load"> {
  let summary = "Starts a copy from a buffer to shared memory, whose bytes an mbarrier counts";
  let arguments = !con(copy, (ins I32:$barrier));
  let assemblyFormat = [{
    $buffer `[` $buffer_offset `]` `to` $shared `[` $shared_offset `]` `bytes` $bytes
    `signal` $barrier attr-dict `:` qualified(type($buffer)) `,` qualified(type($shared))
  }];
}

def Cube_BulkStoreOp : Cube_BulkOp<"bulk_store"> {
  let summary = "Starts a copy from shared memory to a buffer";
  let arguments = copy;
  let assemblyFormat = [{
    $shared `[` $shared_offset `]` `to` $buffer `[` $buffer_offset `]` `bytes` $bytes attr-dict
    `:` qualified(type($shared)) `,` qualified(type($buffer))
  }];
}

def Cube_PrefetchOp : Cube_Op<"prefetch"> {
  let summary = "Starts to bring `bytes` of a buffer from a byte offset on to the L2 cache";
  let description = "It reads nothing, so it cannot race. It takes any address and any count.";
  let arguments = (ins Cube_MemoryType:$buffer, I64:$offset, I32:$bytes);
  let assemblyFormat = "$buffer `[` $offset `]` `bytes` $bytes attr-dict `:` qualified(type($buffer))";
}

def Cube_CopyWaitOp : Cube_Op<"copy_wait"> {
  let summary = "Waits until all but the unit's last `pending` stores have read their tiles";
  let arguments = (ins Cube_Pending:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Cube_ProxyFenceOp : Cube_Op<"proxy_fence"> {
  let summary = "Orders earlier loads and stores of shared memory before those of TMA and wgmma";
  let description = "With `memories`, it does nothing unless units access one of those.";
  let arguments = (ins Variadic<Cube_MemoryType>:$memories);
  let assemblyFormat = "(`for` $memories^ `:` qualified(type($memories)))? attr-dict";
  let extraClassDeclaration = "bool is_idle();";
}

//===----------------------------------------------------------------------===//
// Groups of a unit's `async` stores
//===----------------------------------------------------------------------===//

def Cube_LoadCommitOp : Cube_Op<"load_commit"> {
  let summary = "Makes a group of the `async` stores since the last of these";
  let assemblyFormat = "attr-dict";
}

def Cube_LoadWaitOp : Cube_Op<"load_wait"> {
  let summary = "Waits until all but the unit's last `pending` groups have landed";
  let arguments = (ins Cube_Pending:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

//===----------------------------------------------------------------------===//
// Roles and clusters
//===----------------------------------------------------------------------===//

def Cube_PlanePosOp : Cube_Op<"plane_pos"> {
  let summary = "The plane's number in its cube, in a way that ptxas knows to be uniform";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

// A role is the `planes` from `first` on.
class Cube_RoleOpBase<string mnemonic> : Cube_Op<mnemonic> {
  dag role = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$first,
                  ConfinedAttr<I32Attr, [IntPositive]>:$planes);
  let hasVerifier = 1;
}

def Cube_RoleOp : Cube_RoleOpBase<"role"> {
  let summary = "Starts a role, whose units keep so many `registers`";
  let description = [{
    Roles are the branches of one chain of `scf.if`, since ptxas moves registers between them only
    then.
  }];
  let arguments = !con(role, (ins OptionalAttr<I32Attr>:$registers));
  let assemblyFormat = "`from` $first `planes` $planes (`registers` $registers^)? attr-dict";
}

def Cube_RoleBarrierOp : Cube_RoleOpBase<"role_barrier"> {
  let summary = "`cube.barrier` for a role's units, on the hardware's barrier with this `number`";
  let arguments = !con(role, (ins ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<15>]>:$number));
  let assemblyFormat = "$number `from` $first `planes` $planes attr-dict";
}

def Cube_ClusterBarrierOp : Cube_Op<"cluster_barrier"> {
  let summary = "Waits until each live unit of the cluster is at one of these, and orders accesses";
  let assemblyFormat = "attr-dict";
}
