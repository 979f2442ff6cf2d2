// RUN: cube-opt %s --target=host --rotate-loops --remove-dead-code | FileCheck %s

// CHECK-LABEL: cube.kernel @counts
// CHECK:       %[[FIRST:.*]] = arith.cmpi ult, %c0_i32, %arg1
// CHECK-NEXT:  %[[LAST:.*]] = scf.if %[[FIRST]]
// CHECK-NEXT:    cube.loop carry(%[[I:.*]] = %c0_i32)
// CHECK-NEXT:      %[[NEXT:.*]] = arith.addi %[[I]], %c1_i32
// CHECK-NEXT:      %[[GO:.*]] = arith.cmpi ult, %[[NEXT]], %arg1
// CHECK-NEXT:      cube.next %[[GO]], %[[NEXT]]
// CHECK:       cube.store %[[LAST]]
cube.kernel @counts(%out: !cube.memory<global, 4>, %n: i32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %count = cube.loop carry(%i = %c0) -> (i32) {
    %go = arith.cmpi ult, %i, %n : i32
    %next = scf.if %go -> (i32) {
      %sum = arith.addi %i, %c1 : i32
      scf.yield %sum : i32
    } else {
      scf.yield %i : i32
    }
    cube.next %go, %next : i32
  }
  cube.store %count, %out[%c0] align 4 : i32, !cube.memory<global, 4>, i32
}
