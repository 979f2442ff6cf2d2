// The cube dialect: what kernels need beside upstream arith, math and scf.if.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Cube_Dialect : Dialect {
  let name = "cube";
  let cppNamespace = "::cube::ir";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

class Cube_Enum<string name, list<string> names>
    : I32EnumAttr<name, name,
                  !foreach(i, !range(names), I32EnumAttrCase<names[i], i>)> {
  let cppNamespace = "::cube::ir";
}

def Cube_Axis : Cube_Enum<"Axis", ["x", "y", "z", "all"]>;
def Cube_Space : Cube_Enum<"Space", ["global", "local", "shared", "constant"]>;
def Cube_Exit : Cube_Enum<"Exit", ["iteration", "loop", "kernel", "function"]>;
def Cube_Combiner : Cube_Enum<"Combiner", ["add", "mul", "min", "max", "all", "any"]>;
def Cube_Sync : Cube_Enum<"Sync", ["plane", "cube", "storage"]>;
def Cube_Scan : Cube_Enum<"Scan", ["total", "inclusive", "exclusive"]>;
def Cube_Update : Cube_Enum<"Update", ["load", "store", "swap", "compare_exchange", "add", "sub",
                                       "min", "max", "bit_and", "bit_or", "bit_xor"]>;
def Cube_Encoding : Cube_Enum<"Encoding", ["e4m3", "e5m2", "e2m1", "ue8m0", "e2m3", "e3m2"]>;
def Cube_Builtin : Cube_Enum<"Builtin", ["hypot", "tgamma", "lgamma", "remainder", "scalb", "mul_exact",
                                         "div_exact", "reverse_bits", "mul_hi", "add_sat", "sub_sat",
                                         "dot4", "byte_permute"]>;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

def Cube_MemoryType : TypeDef<Cube_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "memory";
  let description = "Untyped bytes in one space, whose first byte has the given alignment.";
  let parameters = (ins EnumParameter<Cube_Space>:$space, "unsigned":$alignment);
  let assemblyFormat = "`<` $space `,` $alignment `>`";
  let genVerifyDecl = 1;
}

def Cube_VariableType : TypeDef<Cube_Dialect, "Variable"> {
  let mnemonic = "var";
  let summary = "variable";
  let parameters = (ins "::mlir::Type":$value);
  let assemblyFormat = "`<` $value `>`";
}

def Cube_Integer : AnyTypeOf<[I8, I16, I32, I64, Index], "integer">;
def Cube_Scalar : AnyTypeOf<[I1, Cube_Integer, F16, BF16, F32, F64], "scalar">;
def Cube_Vector : FixedVectorOfRankAndType<[1], [Cube_Scalar]>;
def Cube_Value : AnyTypeOf<[Cube_Scalar, Cube_Vector], "scalar or vector">;

class Cube_Op<string mnemonic, list<Trait> traits = []> : Op<Cube_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Kernels and topology
//===----------------------------------------------------------------------===//

def Cube_KernelOp : Cube_Op<"kernel", [IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "What each unit of a grid runs";
  let description = [{
    The attributes are the facts that the kernel was specialized on. An `index` always computes
    as 64 bits. `index_bits` is the width that arguments of that type are passed in: 32 says that
    they, the grid's units and each buffer's bytes are under 2^31. `unchecked` drops the guards.
    `disjoint` promises that no written buffer overlaps another. `split_grid` says that the grid
    is run in several launches, each told its place in the whole. `tensor_maps` numbers the
    arguments that are the address of one. A `cluster` of cubes runs together, and `resident`
    cubes must fit one multiprocessor. If the grid is `indirect`, its count is in the last buffer.

    Passes add the others. `shared_bytes` is the packed size of shared memory. `assertions` has the
    text for each number that the kernel can report through an added argument. `formats` has those
    of the lines that it prints through two more: a `PrintLog`, and the first format's number.
  }];
  let arguments = (ins StrAttr:$title, DenseI32ArrayAttr:$cube_dim,
                       DefaultValuedAttr<I32Attr, "32">:$index_bits,
                       UnitAttr:$unchecked, UnitAttr:$disjoint, UnitAttr:$split_grid,
                       OptionalAttr<I64Attr>:$shared_bytes, OptionalAttr<StrArrayAttr>:$assertions,
                       OptionalAttr<StrArrayAttr>:$formats,
                       OptionalAttr<DenseI32ArrayAttr>:$tensor_maps,
                       OptionalAttr<DenseI32ArrayAttr>:$cluster,
                       OptionalAttr<I32Attr>:$resident, UnitAttr:$indirect);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Units in one cube.
    unsigned units();
    /// What each unit of a GPU has, before a role changes that.
    unsigned starting_registers();
  }];
}

def Cube_UnitPosOp : Cube_Op<"unit_pos", [Pure]> {
  let summary = "The unit's number in its cube, x fastest";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

class Cube_GridOp<string mnemonic> : Cube_Op<mnemonic, [Pure]> {
  let arguments = (ins Cube_Axis:$axis);
  let results = (outs AnyTypeOf<[I32, I64, Index]>:$result);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
}

def Cube_CubePosOp : Cube_GridOp<"cube_pos"> {
  let summary = "The cube's position on an axis, or its number in the grid, x fastest";
}

def Cube_CubeCountOp : Cube_GridOp<"cube_count"> {
  let summary = "Cubes on an axis, or in the grid";
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

class Cube_Holds<string variable, string value>
    : TypesMatchWith<"the value has the variable's type", value, variable,
                     "::cube::ir::VariableType::get($_self.getContext(), $_self)">;

def Cube_VarOp : Cube_Op<"var", [Cube_Holds<"result", "init">]> {
  let summary = "A mutable variable of one unit";
  let arguments = (ins Cube_Value:$init);
  let results = (outs Res<Cube_VariableType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$init attr-dict `:` type($init)";
}

def Cube_GetOp : Cube_Op<"get", [Cube_Holds<"variable", "result">]> {
  let summary = "A variable's value";
  let arguments = (ins Arg<Cube_VariableType, "", [MemRead]>:$variable);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$variable attr-dict `:` type($result)";
}

def Cube_SetOp : Cube_Op<"set", [Cube_Holds<"variable", "value">]> {
  let summary = "Assigns a variable";
  let arguments = (ins Arg<Cube_VariableType, "", [MemWrite]>:$variable, Cube_Value:$value);
  let assemblyFormat = "$variable `=` $value attr-dict `:` type($value)";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def Cube_ArrayOp : Cube_Op<"array"> {
  let summary = "Memory of one unit, with unspecified contents";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$bytes);
  let results = (outs Res<Cube_MemoryType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Cube_SharedOp : Cube_Op<"shared"> {
  let summary = "Memory of one cube, with unspecified contents";
  let description = "`start` is its place in the cube's shared memory, once it has been packed.";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$bytes, OptionalAttr<I64Attr>:$start);
  let results = (outs Res<Cube_MemoryType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$bytes (`at` $start^)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Cube_TableOp : Cube_Op<"table", [Pure]> {
  let summary = "Constant memory that holds these bytes";
  let arguments = (ins DenseI8ArrayAttr:$bytes);
  let results = (outs Cube_MemoryType:$result);
  let assemblyFormat = "$bytes attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Cube_AddressOp : Cube_Op<"address", [Pure]> {
  let summary = "Where a buffer starts, or an allocation in the cube's shared memory";
  let arguments = (ins Cube_MemoryType:$memory);
  let results = (outs I64:$result);
  let assemblyFormat = "$memory attr-dict `:` qualified(type($memory))";
}

def Cube_InBoundsOp : Cube_Op<"in_bounds", [Pure, AllTypesMatch<["index", "length"]>]> {
  let summary = "The guard of an access: whether `index < length`, unsigned";
  let description = [{
    Unlike a comparison that the user wrote, this one is assumed true in an unchecked kernel.
  }];
  let arguments = (ins Cube_Integer:$index, Cube_Integer:$length);
  let results = (outs I1:$result);
  let assemblyFormat = "$index `,` $length attr-dict `:` type($index)";
}

def Cube_LoadOp : Cube_Op<"load"> {
  let summary = "Reads at a byte offset, or gives zero if the guard is false";
  let description = "`align` is an alignment that the address is known to have.";
  let arguments = (ins Arg<Cube_MemoryType, "", [MemRead]>:$memory, Cube_Integer:$offset,
                       Optional<I1>:$guard, I32Attr:$align);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = [{
    $memory `[` $offset `]` (`if` $guard^)? `align` $align attr-dict
    `:` type($result) `,` qualified(type($memory)) `,` type($offset)
  }];
  let hasVerifier = 1;
}

def Cube_StoreOp : Cube_Op<"store"> {
  let summary = "Writes at a byte offset, or does nothing if the guard is false";
  let description = [{
    An `async` store to shared memory may land as late as the `cube.load_wait` for its group. Where
    its value is a load from a buffer, the two are PTX's cp.async. Passes may drop the mark.
  }];
  let arguments = (ins Cube_Value:$value, Arg<Cube_MemoryType, "", [MemWrite]>:$memory,
                       Cube_Integer:$offset, Optional<I1>:$guard, I32Attr:$align,
                       UnitAttr:$async);
  let assemblyFormat = [{
    (`async` $async^)? $value `,` $memory `[` $offset `]` (`if` $guard^)? `align` $align attr-dict
    `:` type($value) `,` qualified(type($memory)) `,` type($offset)
  }];
  let hasVerifier = 1;
}

def Cube_AtomicOp : Cube_Op<"atomic", [AttrSizedOperandSegments,
                                       AllTypesMatch<["value", "result"]>]> {
  let summary = "Reads and updates a scalar in one step, and gives the old value";
  let description = [{
    It orders no other access. `compare_exchange` stores if the bits equal those of `expected`.
    If the guard is false it does nothing and gives zero.
  }];
  let arguments = (ins Cube_Update:$update, Cube_MemoryType:$memory, Cube_Integer:$offset,
                       AnyTypeOf<[I16, I32, I64, F16, BF16, F32, F64]>:$value,
                       Optional<Cube_Scalar>:$expected, Optional<I1>:$guard, UnitAttr:$is_signed);
  let results = (outs Cube_Scalar:$result);
  let assemblyFormat = [{
    $update (`signed` $is_signed^)? $value `,` $memory `[` $offset `]`
    (`expecting` $expected^ `:` type($expected))? (`if` $guard^)? attr-dict
    `:` type($value) `,` qualified(type($memory)) `,` type($offset)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Units that work together. These declare no effects, so no pass moves or merges them.
//===----------------------------------------------------------------------===//

def Cube_BarrierOp : Cube_Op<"barrier"> {
  let summary = "Waits for the plane's active units or the cube's live ones, and orders accesses";
  let description = "`storage` is `cube` with a device-wide release before and acquire after.";
  let arguments = (ins Cube_Sync:$scope);
  let assemblyFormat = "$scope attr-dict";
}

def Cube_RetireOp : Cube_Op<"retire"> {
  let summary = "Tells barriers not to wait for a unit whose flags skip the rest of the kernel";
  let assemblyFormat = "attr-dict";
}

def Cube_BallotOp : Cube_Op<"ballot"> {
  let summary = "A bit for each active unit of the plane whose vote is true";
  let arguments = (ins I1:$vote);
  let results = (outs I64:$result);
  let assemblyFormat = "$vote attr-dict";
}

def Cube_ShuffleOp : Cube_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The value of another unit of the plane, which must be active";
  let description = "`source` is less than the plane's width.";
  let arguments = (ins Cube_Value:$value, I32:$source);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$value `from` $source attr-dict `:` type($value)";
}

def Cube_PlaneReduceOp : Cube_Op<"plane_reduce", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Combines the values of all active units of the plane, or of those up to this one";
  let arguments = (ins Cube_Scan:$scan, Cube_Combiner:$combiner, Cube_Value:$value,
                       UnitAttr:$is_signed);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$scan $combiner (`signed` $is_signed^)? $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Reaching outside
//===----------------------------------------------------------------------===//

def Cube_PrintOp : Cube_Op<"print"> {
  let summary = "C's printf";
  let arguments = (ins StrAttr:$format, Variadic<AnyTypeOf<[I64, F64]>>:$values);
  let assemblyFormat = "$format (`,` $values^ `:` type($values))? attr-dict";
}

def Cube_FailOp : Cube_Op<"fail"> {
  let summary = "Reports a failed assertion to the host";
  let arguments = (ins StrAttr:$message);
  let assemblyFormat = "$message attr-dict";
}

def Cube_RequireOp : Cube_Op<"require"> {
  let summary = "Refuses the kernel unless each lane provably lies within two signed bounds";
  let description = [{
    If it `is_lenient`, the proof may assume that no argument is negative and nothing overflows.
    `check_requirements` removes it before any other pass runs.
  }];
  let arguments = (ins Cube_Value:$value, I64Attr:$least, I64Attr:$most, StrAttr:$message,
                       UnitAttr:$is_lenient);
  let assemblyFormat = "$value `in` $least `to` $most `else` $message attr-dict `:` type($value)";
}

def Cube_InlinePtxOp : Cube_Op<"inline_ptx"> {
  let summary = "PTX in LLVM's syntax: `$0` is the first result, and the operands follow";
  let arguments = (ins StrAttr:$text, Variadic<Cube_Scalar>:$values);
  let results = (outs Variadic<Cube_Scalar>:$results);
  let assemblyFormat = "$text `(` $values `)` attr-dict `:` functional-type($values, $results)";
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

def Cube_LoopOp : Cube_Op<"loop", [AttrSizedOperandSegments, RecursiveMemoryEffects,
                                   SingleBlock]> {
  let summary = "Repeats its body until `cube.next` says stop or its range ends";
  let description = [{
    ```mlir
    %sum = cube.loop %i = %begin to %end step %step down %down : i32 carry(%s = %zero) -> (f32) {
      ...
      cube.next %go, %t : f32
    } {is_signed, unroll = 4 : i32}
    ```

    The results are the values of the last `cube.next`, or the initial ones if no iteration ran.

    Without a range the body runs at least once. A range is half-open. `step` is an unsigned
    distance, taken downward if `down` is given and true. Reversed bounds or a step of zero give
    no iterations, and the counter never wraps past `end`. `unroll` asks for that many copies of the
    body, and 0 for one per iteration. No pass chooses to unroll a loop that `is_final`: it came from
    unrolling, or runs only where a guard fails.

    The body of a `cube_function` is traced as a loop that `is_function`, which runs once and which
    `cube.exit function` leaves. With `noinline`, it should become a `cube.call`.
  }];
  let arguments = (ins Variadic<Cube_Integer>:$range, Optional<I1>:$down,
                       Variadic<Cube_Value>:$inits, UnitAttr:$is_signed,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>>:$unroll,
                       UnitAttr:$is_final, UnitAttr:$is_function, UnitAttr:$noinline);
  let results = (outs Variadic<Cube_Value>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    bool has_range() { return !getRange().empty(); }
    ::mlir::Value first() { return getRange()[0]; }
    ::mlir::Value limit() { return getRange()[1]; }
    ::mlir::Value step() { return getRange()[2]; }
    ::mlir::Value counter() { return getBody()->getArgument(0); }
    ::mlir::Block::BlockArgListType carried() {
      return getBody()->getArguments().drop_front(has_range() ? 1 : 0);
    }
    NextOp next();
  }];
}

def Cube_NextOp : Cube_Op<"next", [Pure, Terminator, HasParent<"LoopOp">]> {
  let summary = "Ends an iteration, and the loop too unless `go` is true";
  let arguments = (ins I1:$go, Variadic<Cube_Value>:$values);
  let assemblyFormat = "$go (`,` $values^ `:` type($values))? attr-dict";
}

def Cube_ExitOp : Cube_Op<"exit"> {
  let summary = "Leaves the innermost loop's iteration, that loop, the kernel or a function";
  let arguments = (ins Cube_Exit:$kind);
  let assemblyFormat = "$kind attr-dict";
  let hasVerifier = 1;
}

def Cube_Word : AnyTypeOf<[I32, I64, F32, F64], "scalar of 32 or 64 bits">;

def Cube_FunctionOp : Cube_Op<"function", [IsolatedFromAbove, SingleBlock, HasParent<"KernelOp">]> {
  let summary = "Code that `cube.call` runs. Its block's arguments are the call's operands.";
  let description = "It has no operation that needs other units, and does not ask where it runs.";
  let arguments = (ins I32Attr:$number);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$number attr-dict-with-keyword $region";
}

def Cube_ReturnOp : Cube_Op<"return", [Pure, Terminator, HasParent<"FunctionOp">]> {
  let summary = "Gives the results of a call";
  let arguments = (ins Variadic<Cube_Word>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Cube_CallOp : Cube_Op<"call"> {
  let summary = "Runs the kernel's function with this number";
  let arguments = (ins I32Attr:$callee, Variadic<AnyTypeOf<[Cube_Word, Cube_MemoryType]>>:$values);
  let results = (outs Variadic<Cube_Word>:$results);
  let assemblyFormat = "$callee `(` $values `)` attr-dict `:` functional-type($values, $results)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Null if the kernel has none with its number.
    FunctionOp function();
  }];
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

def Cube_CastOp : Cube_Op<"cast", [Pure]> {
  let summary = "Converts each lane to another type";
  let description = [{
    `signed` describes the source if that is an integer, else the result. Integers wrap. A float
    becomes an integer by truncating and saturating, with 0 for NaN. A float result is rounded
    once, to nearest even. Upstream's casts leave some of this undefined and merge roundings.
  }];
  let arguments = (ins Cube_Value:$value, UnitAttr:$is_signed);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = [{
    (`signed` $is_signed^)? $value attr-dict `:` type($value) `to` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Cube_EncodeOp : Cube_Op<"encode", [Pure]> {
  let summary = "Rounds each lane once, with saturation, to a small float that an i8 holds";
  let arguments = (ins Cube_Encoding:$encoding, Cube_Value:$value, UnitAttr:$is_signed);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = [{
    $encoding (`signed` $is_signed^)? $value attr-dict `:` type($value) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Cube_DecodeOp : Cube_Op<"decode", [Pure]> {
  let summary = "The f32 value of the small float in each i8 lane";
  let arguments = (ins Cube_Encoding:$encoding, Cube_Value:$value);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$encoding $value attr-dict `:` type($value) `to` type($result)";
  let hasVerifier = 1;
}

def Cube_BuiltinOp : Cube_Op<"builtin", [Pure, SameOperandsAndResultType]> {
  let summary = "A function of the language that upstream has no operation for";
  let arguments = (ins Cube_Builtin:$function, Variadic<Cube_Value>:$values, UnitAttr:$is_signed);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$function (`signed` $is_signed^)? `(` $values `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Cube_OpaqueOp : Cube_Op<"opaque", [Pure, SameOperandsAndResultType]> {
  let summary = "Its operand, of which the next compiler is told nothing. For PTX it is an i32";
  let arguments = (ins Cube_Value:$value);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Cube_BitcastOp : Cube_Op<"bitcast", [Pure]> {
  let summary = "The same bits in lanes of another size, first lane lowest";
  let arguments = (ins Cube_Value:$value);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `to` type($result)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Vectors. One lane is always a scalar, never a vector<1>.
//===----------------------------------------------------------------------===//

def Cube_ConcatOp : Cube_Op<"concat", [Pure]> {
  let summary = "The lanes of all operands, in order";
  let arguments = (ins Variadic<Cube_Value>:$parts);
  let results = (outs Cube_Vector:$result);
  let assemblyFormat = "$parts attr-dict `:` functional-type($parts, $result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Cube_SplatOp : Cube_Op<"splat", [Pure,
    TypesMatchWith<"the operand is one lane of the result", "result", "value",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "One value in every lane";
  let arguments = (ins Cube_Scalar:$value);
  let results = (outs Cube_Vector:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Cube_ExtractOp : Cube_Op<"extract", [Pure]> {
  let summary = "Consecutive lanes, from `start` on";
  let arguments = (ins Cube_Vector:$vector, I32Attr:$start);
  let results = (outs Cube_Value:$result);
  let assemblyFormat = "$vector `[` $start `]` attr-dict `:` type($vector) `to` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Cube_GetLaneOp : Cube_Op<"get_lane", [Pure,
    TypesMatchWith<"the result is one lane", "vector", "result",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The lane with a run-time number, or zero if there is none";
  let arguments = (ins Cube_Vector:$vector, Cube_Integer:$lane);
  let results = (outs Cube_Scalar:$result);
  let assemblyFormat = "$vector `[` $lane `]` attr-dict `:` type($vector) `,` type($lane)";
}

def Cube_SetLaneOp : Cube_Op<"set_lane", [Pure, AllTypesMatch<["vector", "result"]>,
    TypesMatchWith<"the value is one lane", "vector", "value",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The vector with one lane replaced, or unchanged if there is no such lane";
  let arguments = (ins Cube_Vector:$vector, Cube_Integer:$lane, Cube_Scalar:$value);
  let results = (outs Cube_Vector:$result);
  let assemblyFormat = [{
    $vector `[` $lane `]` `=` $value attr-dict `:` type($vector) `,` type($lane)
  }];
}

def Cube_ReduceOp : Cube_Op<"reduce", [Pure,
    TypesMatchWith<"the result is one lane", "vector", "result",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Combines the lanes from first to last";
  let arguments = (ins Cube_Combiner:$combiner, Cube_Vector:$vector, UnitAttr:$is_signed);
  let results = (outs Cube_Scalar:$result);
  let assemblyFormat = "$combiner (`signed` $is_signed^)? $vector attr-dict `:` type($vector)";
  let hasVerifier = 1;
}

include "tile_ops.td"
