// RUN: cube-opt %s --lower-functions | FileCheck %s

// The factor differs between the calls and becomes a parameter. The addend does not.
// CHECK-LABEL: cube.kernel @shared
// CHECK:       cube.function 0 {
// CHECK-NEXT:  ^bb0(%[[X:.*]]: i32, %[[FACTOR:.*]]: i32):
// CHECK-NEXT:    %[[ONE:.*]] = arith.constant 1 : i32
// CHECK-NEXT:    %[[PRODUCT:.*]] = arith.muli %[[X]], %[[FACTOR]]
// CHECK-NEXT:    %[[SUM:.*]] = arith.addi %[[PRODUCT]], %[[ONE]]
// CHECK-NEXT:    cube.return %[[SUM]]
// CHECK:       %[[FIRST:.*]] = cube.call 0(%{{.*}}, %c2_i32)
// CHECK-NEXT:  %[[SECOND:.*]] = cube.call 0(%[[FIRST]], %c3_i32)
// CHECK-NEXT:  cube.store %[[SECOND]]
cube.kernel @shared(%out: !cube.memory<global, 4>, %x: i32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %false = arith.constant false
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %a = cube.loop carry(%r = %c1) -> (i32) {
    %p = arith.muli %x, %c2 : i32
    %s = arith.addi %p, %c1 : i32
    cube.next %false, %s : i32
  } {is_function, noinline} loc("f.cpp":1:1)
  %b = cube.loop carry(%r = %c1) -> (i32) {
    %p = arith.muli %a, %c3 : i32
    %s = arith.addi %p, %c1 : i32
    cube.next %false, %s : i32
  } {is_function, noinline} loc("f.cpp":1:1)
  cube.store %b, %out[%x] align 4 : i32, !cube.memory<global, 4>, i32
}

// CHECK-LABEL: cube.kernel @with_barrier
// CHECK-NEXT:  arith.constant false
// CHECK-NEXT:  cube.barrier cube
// CHECK-NEXT:  }
cube.kernel @with_barrier() attributes {cube_dim = array<i32: 64, 1, 1>} {
  %false = arith.constant false
  cube.loop {
    cube.barrier cube
    cube.next %false
  } {is_function, noinline}
}
