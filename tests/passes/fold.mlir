// RUN: cube-opt --fold %s | FileCheck %s

// CHECK-LABEL: @casts
// CHECK-DAG: %[[MOST:.*]] = arith.constant 2147483647 : i32
// CHECK: cube.store %[[MOST]]
// CHECK: %[[ONCE:.*]] = cube.cast signed %arg1 : i32 to f32
// CHECK: cube.cast %[[ONCE]] : f32 to bf16
cube.kernel @casts(%m: !cube.memory<global, 16>, %i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %large = arith.constant 3.0e9 : f32
  %most = cube.cast signed %large : f32 to i32
  cube.store %most, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  %once = cube.cast signed %i : i32 to f32
  %twice = cube.cast %once : f32 to bf16
  cube.store %twice, %m[%i] align 2 : bf16, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @branches
// CHECK-NOT: scf.if
// CHECK: %[[BOTH:.*]] = arith.andi %arg2, %arg3
// CHECK: cube.store %c0_i32, %arg0[%arg1] if %[[BOTH]]
// CHECK-NOT: cube.store
cube.kernel @branches(%m: !cube.memory<global, 16>, %i: i32, %a: i1, %b: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %false = arith.constant false
  %both = scf.if %a -> i1 { scf.yield %b : i1 } else { scf.yield %false : i1 }
  %zero = cube.load %m[%i] if %false align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %zero, %m[%i] if %both align 4 : i32, !cube.memory<global, 16>, i32
  scf.if %false { cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32 }
}

// CHECK-LABEL: @addresses
// CHECK: %[[QUARTER:.*]] = arith.shrui %arg1, %c2_i32
// CHECK: %[[SCALED:.*]] = arith.muli %arg1, %c4_i32
// CHECK: %[[OFFSET:.*]] = arith.addi %[[SCALED]], %c20_i32
// CHECK: cube.store %[[QUARTER]], %arg0[%[[OFFSET]]] align 4
cube.kernel @addresses(%m: !cube.memory<global, 16>, %i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %four = arith.constant 4 : i32
  %quarter = arith.divui %i, %four : i32
  %next = arith.addi %i, %four : i32
  %bytes = arith.muli %next, %four : i32
  %offset = arith.addi %bytes, %four : i32
  cube.store %quarter, %m[%offset] align 1 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @equal_reads
// CHECK: %[[FIRST:.*]] = cube.load
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %[[FIRST]], %[[FIRST]]
// CHECK-NEXT: cube.store %[[SUM]]
// CHECK-NEXT: %[[STORED:.*]] = cube.load
// CHECK-NEXT: cube.barrier
// CHECK-NEXT: %[[MET:.*]] = cube.load
// CHECK-NEXT: scf.if
// CHECK-NEXT: %[[INNER:.*]] = cube.load
// CHECK-NEXT: cube.store %[[INNER]], %arg0[%[[STORED]]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[LAST:.*]] = cube.load
// CHECK-NEXT: cube.store %[[LAST]], %arg0[%[[MET]]]
cube.kernel @equal_reads(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %first = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  %second = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  %sum = arith.addi %first, %second : i32
  cube.store %sum, %m[%first] align 4 : i32, !cube.memory<global, 16>, i32
  %stored = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  cube.barrier cube
  %met = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  scf.if %c {
    %inner = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.store %inner, %m[%stored] align 4 : i32, !cube.memory<global, 16>, i32
  }
  %last = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %last, %m[%met] align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @equal_values
// CHECK: %[[OUTER:.*]] = arith.muli %arg1, %arg2
// CHECK-NEXT: cube.store %[[OUTER]]
// CHECK-NEXT: scf.if
// CHECK-NEXT: %[[THEN:.*]] = arith.subi %arg1, %arg2
// CHECK-NEXT: cube.store %[[OUTER]], %arg0[%[[THEN]]]
// CHECK-NEXT: } else {
// CHECK-NEXT: %[[ELSE:.*]] = arith.subi %arg1, %arg2
// CHECK-NEXT: %[[SWAPPED:.*]] = arith.subi %arg2, %arg1
// CHECK-NEXT: cube.store %[[SWAPPED]], %arg0[%[[ELSE]]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[AFTER:.*]] = arith.subi %arg1, %arg2
// CHECK-NEXT: cube.store %[[OUTER]], %arg0[%[[AFTER]]]
cube.kernel @equal_values(%m: !cube.memory<global, 16>, %i: i32, %j: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %outer = arith.muli %i, %j : i32
  cube.store %outer, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  scf.if %c {
    %again = arith.muli %i, %j : i32
    %then = arith.subi %i, %j : i32
    cube.store %again, %m[%then] align 4 : i32, !cube.memory<global, 16>, i32
  } else {
    %else = arith.subi %i, %j : i32
    %swapped = arith.subi %j, %i : i32
    cube.store %swapped, %m[%else] align 4 : i32, !cube.memory<global, 16>, i32
  }
  %after = arith.subi %i, %j : i32
  %commuted = arith.muli %j, %i : i32
  cube.store %commuted, %m[%after] align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @equal_branches
// CHECK: %[[ONE:.*]] = scf.if
// CHECK: arith.mulf
// CHECK: %[[OTHER:.*]] = scf.if
// CHECK: arith.addf
// CHECK-NOT: scf.if
// CHECK: cube.store %[[ONE]]
// CHECK-NEXT: cube.store %[[OTHER]]
// CHECK-NEXT: cube.store %[[ONE]]
cube.kernel @equal_branches(%m: !cube.memory<global, 16>, %i: i32, %x: f32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %one = scf.if %c -> f32 { %y = arith.mulf %x, %x : f32  scf.yield %y : f32 } else { scf.yield %x : f32 }
  %other = scf.if %c -> f32 { %y = arith.addf %x, %x : f32  scf.yield %y : f32 } else { scf.yield %x : f32 }
  %same = scf.if %c -> f32 { %y = arith.mulf %x, %x : f32  scf.yield %y : f32 } else { scf.yield %x : f32 }
  cube.store %one, %m[%i] align 4 : f32, !cube.memory<global, 16>, i32
  cube.store %other, %m[%i] align 4 : f32, !cube.memory<global, 16>, i32
  cube.store %same, %m[%i] align 4 : f32, !cube.memory<global, 16>, i32
}
