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
