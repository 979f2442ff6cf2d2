// RUN: cube-opt --lower-index %s | FileCheck %s

// CHECK-LABEL: @narrow(%arg0: i32, %arg1: i64)
// CHECK: arith.constant -8 : i32
// CHECK: %[[COUNT:.*]] = arith.andi %arg0, %c31_i32
// CHECK: arith.shrui %arg0, %[[COUNT]] : i32
// CHECK: %[[SATURATED:.*]] = arith.minui %arg1, %c4294967295_i64
// CHECK: cube.cast %[[SATURATED]] : i64 to i32
// CHECK-NOT: index
cube.kernel @narrow(%n: index, %far: i64) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %mask = arith.constant -8 : index
  %shifted = arith.shrui %n, %n : index
  %position = cube.cast %far : i64 to index
}

// CHECK-LABEL: @large_constant(%arg0: i64)
// CHECK-SAME: index_bits = 64
cube.kernel @large_constant(%n: index) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %large = arith.constant 2147483648 : index
}
