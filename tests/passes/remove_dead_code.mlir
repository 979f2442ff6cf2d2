// RUN: cube-opt --remove-dead-code %s | FileCheck %s

// CHECK-LABEL: @self_feeding
// CHECK-NEXT: %[[KEPT:.*]] = cube.loop carry(%[[B:.*]] = %arg1) -> (i32) {
// CHECK-NEXT:   %[[NEXT:.*]] = arith.muli %[[B]], %[[B]]
// CHECK-NEXT:   cube.next %arg2, %[[NEXT]] : i32
// CHECK-NEXT: }
// CHECK-NEXT: cube.store %[[KEPT]]
// CHECK-NEXT: }
cube.kernel @self_feeding(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %unread = cube.load %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
  %r:2 = cube.loop carry(%a = %unread, %b = %i) -> (i32, i32) {
    %dead = scf.if %c -> i32 {
      %sum = arith.addi %a, %b : i32
      scf.yield %sum : i32
    } else {
      scf.yield %a : i32
    }
    %live = arith.muli %b, %b : i32
    cube.next %c, %dead, %live : i32, i32
  }
  cube.store %r#1, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
}
