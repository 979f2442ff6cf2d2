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
def Cube_Space : Cube_Enum<"Space", ["global", "local"]>;
def Cube_Exit : Cube_Enum<"Exit", ["trip", "loop", "kernel"]>;
def Cube_Combiner : Cube_Enum<"Combiner", ["add", "mul", "min", "max", "all", "any"]>;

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
    The attributes are the facts that the kernel was specialized on. `index_bits` is the width
    that `index` needs for the grid and the arguments. `unchecked` drops the bounds guards.
    `disjoint` promises that no written buffer overlaps another. `split_grid` says that the grid
    is run in several launches, each told its place in the whole.
  }];
  let arguments = (ins StrAttr:$title, DenseI32ArrayAttr:$cube_dim,
                       DefaultValuedAttr<I32Attr, "32">:$index_bits,
                       UnitAttr:$unchecked, UnitAttr:$disjoint, UnitAttr:$split_grid);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Units in one cube.
    unsigned units();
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
  let arguments = (ins Cube_Value:$value, Arg<Cube_MemoryType, "", [MemWrite]>:$memory,
                       Cube_Integer:$offset, Optional<I1>:$guard, I32Attr:$align);
  let assemblyFormat = [{
    $value `,` $memory `[` $offset `]` (`if` $guard^)? `align` $align attr-dict
    `:` type($value) `,` qualified(type($memory)) `,` type($offset)
  }];
  let hasVerifier = 1;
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

    The results are the values of the last `cube.next`, or the initial ones if no trip ran.

    Without a range the body runs at least once. A range is half-open. `step` is an unsigned
    distance, taken downward if `down` is given and true. Reversed bounds or a step of zero give
    no trips, and the counter never wraps past `end`. `unroll` asks for that many copies of the
    body, and 0 for one per trip.
  }];
  let arguments = (ins Variadic<Cube_Integer>:$range, Optional<I1>:$down,
                       Variadic<Cube_Value>:$inits, UnitAttr:$is_signed,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>>:$unroll);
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
  let summary = "Ends a trip, and the loop too unless `go` is true";
  let arguments = (ins I1:$go, Variadic<Cube_Value>:$values);
  let assemblyFormat = "$go (`,` $values^ `:` type($values))? attr-dict";
}

def Cube_ExitOp : Cube_Op<"exit"> {
  let summary = "Leaves the innermost loop's trip, that loop, or the kernel";
  let arguments = (ins Cube_Exit:$kind);
  let assemblyFormat = "$kind attr-dict";
  let hasVerifier = 1;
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
