// RUN: cube-opt %s --unroll --unroll-short-loops --unroll-inner-loops | FileCheck %s

// CHECK-LABEL: @short
// CHECK-NOT: cube.loop
// CHECK-COUNT-3: cube.store
cube.kernel @short(%m: !cube.memory<global, 16>, %x: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %3 = arith.constant 3 : i32
  cube.loop %i = %0 to %3 step %1 : i32 {
    cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
    cube.next %true
  }
}

// CHECK-LABEL: @unknown
// CHECK: cube.loop
// CHECK-COUNT-4: cube.store
// CHECK: cube.loop
// CHECK: cube.store
// CHECK-NOT: cube.store
cube.kernel @unknown(%m: !cube.memory<global, 16>, %x: i8, %n: i32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  cube.loop %i = %0 to %n step %1 : i32 {
    cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
    cube.next %true
  }
}

// CHECK-LABEL: @kept
// CHECK: cube.loop
// CHECK: cube.store
// CHECK-NOT: cube.store
cube.kernel @kept(%m: !cube.memory<global, 16>, %x: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %3 = arith.constant 3 : i32
  cube.loop %i = %0 to %3 step %1 : i32 {
    cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
    cube.next %true
  } {unroll = 1 : i32}
}
