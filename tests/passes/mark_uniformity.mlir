// RUN: cube-opt --plane-dim=8 --mark-uniformity %s | FileCheck %s

// CHECK-LABEL: @strides
// CHECK: cube.cube_pos all {uniform}
// CHECK: cube.unit_pos {stride = 1 : i64}
// CHECK: arith.muli {{.*}} {uniform}
// CHECK: arith.addi {{.*}} {stride = 1 : i64}
// CHECK: arith.muli {{.*}} {stride = 32 : i64}
// CHECK: arith.divui {{.*}} {uniform}
// CHECK: cube.load {{.*}} {uniform}
// CHECK: arith.addi {{.*}} {stride = 1 : i64}
// CHECK: arith.divui %{{[0-9]+}}, %c32_i32 : i32
cube.kernel @strides(%m: !cube.memory<global, 16>, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %32 = arith.constant 32 : i32
  %cube = cube.cube_pos all : i32
  %unit = cube.unit_pos
  %first = arith.muli %cube, %32 : i32
  %i = arith.addi %first, %unit : i32
  %bytes = arith.muli %i, %32 : i32
  %block = arith.divui %i, %32 : i32
  %scale = cube.load %m[%block] align 4 : f32, !cube.memory<global, 16>, i32
  %moved = arith.addi %i, %n : i32
  %straddles = arith.divui %moved, %32 : i32
}

// Inside, the units that remain agree on the count. After it, they do not.
// CHECK-LABEL: @divergent_loop
// CHECK: cube.loop
// CHECK: arith.addi {{.*}} {uniform}
// CHECK: } {divergent}
// CHECK: arith.addi %{{[0-9]+}}, %arg0 : i32
cube.kernel @divergent_loop(%n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %unit = cube.unit_pos
  %count = cube.loop carry(%k = %n) -> (i32) {
    %next = arith.addi %k, %n : i32
    %go = arith.cmpi ult, %next, %unit : i32
    cube.next %go, %next : i32
  }
  %after = arith.addi %count, %n : i32
}
