// RUN: cube-opt %s --hoist-integers | FileCheck %s

// A product leaves the loop from within a branch. A division could fail, and stays.
// CHECK: arith.muli
// CHECK: cube.loop
// CHECK: scf.if
// CHECK-NEXT: arith.divui
// CHECK-NEXT: arith.addi
cube.kernel @k(%out: !cube.memory<global, 16>, %a: i32, %b: i32, %go: i1) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %last = cube.loop carry(%i = %a) -> (i32) {
    scf.if %go {
      %product = arith.muli %a, %b : i32
      %quotient = arith.divui %a, %b : i32
      %offset = arith.addi %product, %i : i32
      cube.store %quotient, %out[%offset] align 4 : i32, !cube.memory<global, 16>, i32
    }
    cube.next %go, %i : i32
  }
}
