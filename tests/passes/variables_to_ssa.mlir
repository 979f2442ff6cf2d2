// RUN: cube-opt --split-input-file --verify-diagnostics --variables-to-ssa %s | FileCheck %s

// CHECK-LABEL: @nested
// CHECK-NOT: cube.var
// CHECK: %[[LAST:.*]] = cube.loop carry(%[[X:.*]] = %arg1) -> (i32) {
// CHECK:   %[[EITHER:.*]] = scf.if %arg2 -> (i32) {
// CHECK:     %[[SUM:.*]] = arith.addi %[[X]], %arg1
// CHECK:     scf.yield %[[SUM]]
// CHECK:   } else {
// CHECK:     scf.yield %[[X]]
// CHECK:   cube.next %arg2, %[[EITHER]]
// CHECK: cube.store %[[LAST]]
cube.kernel @nested(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %x = cube.var %i : i32
  %only_read = cube.var %i : i32
  cube.loop {
    scf.if %c {
      %a = cube.get %x : i32
      %b = cube.get %only_read : i32
      %sum = arith.addi %a, %b : i32
      cube.set %x = %sum : i32
    }
    cube.next %c
  }
  %last = cube.get %x : i32
  cube.store %last, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @exit_left(%i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %x = cube.var %i : i32
  // expected-error @+1 {{must be lowered before variables are}}
  cube.exit kernel
}
