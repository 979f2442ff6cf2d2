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
// CHECK: scf.if
// CHECK-COUNT-2: cube.store
// CHECK: scf.if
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

// CHECK-LABEL: @counted
// CHECK-NOT: cube.loop
// CHECK: cube.store %arg1, %arg0[%c1_i32]
// CHECK: cube.store %arg1, %arg0[%c2_i32]
// CHECK: cube.store %arg1, %arg0[%c4_i32]
// CHECK-NOT: cube.store
cube.kernel @counted(%m: !cube.memory<global, 16>, %x: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %1 = arith.constant 1 : i32
  %8 = arith.constant 8 : i32
  %last = cube.loop carry(%i = %1) -> (i32) {
    %go = arith.cmpi ult, %i, %8 : i32
    %next = scf.if %go -> i32 {
      cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
      %twice = arith.addi %i, %i : i32
      scf.yield %twice : i32
    } else {
      scf.yield %i : i32
    }
    cube.next %go, %next : i32
  }
}
