// RUN: cube-opt --plane-dim=8 --lower-planes %s | FileCheck %s

// CHECK: %[[ACTIVE:.*]] = cube.ballot %true
// CHECK: %[[WHOLE:.*]] = arith.cmpi eq, %[[ACTIVE]], %c255_i64
// CHECK: scf.if %[[WHOLE]]
// CHECK-COUNT-3: cube.shuffle
// CHECK-NOT: cube.shuffle
// CHECK: } else {
// CHECK: cube.loop carry(%{{.*}} = %[[ACTIVE]],
// CHECK: math.cttz
// CHECK: cube.shuffle
// CHECK-NOT: cube.plane_reduce
cube.kernel @sum(%x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %sum = cube.plane_reduce total add %x : f32
}
