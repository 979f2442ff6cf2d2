// RUN: cube-opt --split-input-file --verify-diagnostics --unroll %s | FileCheck %s

// CHECK-LABEL: @fully_and_down
// CHECK-NOT: cube.loop
// CHECK: cube.store %c5_i32
// CHECK-NEXT: cube.store %c3_i32
// CHECK-NEXT: cube.store %c1_i32
// CHECK-NEXT: }
cube.kernel @fully_and_down(%m: !cube.memory<global, 16>, %at: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %2 = arith.constant 2 : i32
  %5 = arith.constant 5 : i32
  cube.loop %i = %5 to %0 step %2 down %true : i32 {
    cube.store %i, %m[%at] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  } {unroll = 0 : i32}
}

// -----

// CHECK-LABEL: @by_factor
// CHECK: cube.loop
// CHECK-COUNT-4: cube.store
// CHECK-NOT: cube.store
// CHECK: cube.loop
// CHECK: cube.store
// CHECK-NOT: cube.store
// CHECK-NOT: unroll
cube.kernel @by_factor(%m: !cube.memory<global, 16>, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %1 = arith.constant 1 : i32
  cube.loop %i = %1 to %n step %1 : i32 {
    cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  } {unroll = 4 : i32}
}

// -----

// CHECK-LABEL: @with_break
// CHECK: cube.store %c0_i32
// CHECK: scf.if %arg1
// CHECK-NEXT: cube.store %c1_i32
cube.kernel @with_break(%m: !cube.memory<global, 16>, %go: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %2 = arith.constant 2 : i32
  cube.loop %i = %0 to %2 step %1 : i32 {
    cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %go
  } {unroll = 0 : i32}
}

// -----

cube.kernel @unknown_count(%n: i32, %go: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %1 = arith.constant 1 : i32
  // expected-error @+1 {{its range is not known at comptime}}
  cube.loop %i = %1 to %n step %1 : i32 { cube.next %go } {unroll = 0 : i32}
}
