// RUN: cube-opt --lower-ranges --fold %s | FileCheck %s

// CHECK-LABEL: @unit_step
// CHECK: %[[ENTER:.*]] = arith.cmpi slt, %arg1, %arg2
// CHECK: scf.if %[[ENTER]]
// CHECK: cube.loop carry(%[[I:.*]] = %arg1)
// CHECK: %[[NEXT:.*]] = arith.addi %[[I]], %c1_i32
// CHECK: %[[MORE:.*]] = arith.cmpi slt, %[[NEXT]], %arg2
// CHECK: cube.next %[[MORE]], %[[NEXT]]
cube.kernel @unit_step(%m: !cube.memory<global, 16>, %begin: i32, %end: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %1 = arith.constant 1 : i32
  cube.loop %i = %begin to %end step %1 : i32 {
    cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  } {is_signed}
}

// The next counter could wrap, so the distance that is left decides.
// CHECK-LABEL: @any_step
// CHECK: cube.loop carry(%[[I:.*]] = %arg1)
// CHECK: %[[LEFT:.*]] = arith.subi %arg2, %[[I]]
// CHECK: arith.cmpi ugt, %[[LEFT]], %arg3
cube.kernel @any_step(%m: !cube.memory<global, 16>, %begin: i32, %end: i32, %step: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  cube.loop %i = %begin to %end step %step : i32 {
    cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  }
}
