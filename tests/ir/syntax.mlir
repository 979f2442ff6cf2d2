// RUN: cube-opt --mlir-print-debuginfo %s | cube-opt --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: cube-opt --mlir-print-op-generic %s | cube-opt --optimize --emit-code | FileCheck %s --check-prefix=CODE

// CHECK: cube.kernel @"all<f32>"(%arg0: !cube.memory<global, 16>
// CHECK-SAME: attributes {cube_dim = array<i32: 8, 2, 1>, index_bits = 64 : i32, unchecked}
// CHECK: cube.cube_pos y : index loc("user.cpp":12:7)
// CHECK: cube.loop %[[I:.*]] = %{{.*}} to %{{.*}} step %{{.*}} down %{{.*}} : index carry(%[[S:.*]] = %{{.*}}) -> (vector<4xf32>) {
// CHECK:   cube.load %arg0[%[[I]]] if %{{.*}} align 16 : vector<4xf32>
// CHECK:   cube.next %{{.*}}, %{{.*}} : vector<4xf32>
// CHECK: } {unroll = 2 : i32}
// CHECK: cube.reduce max
// CHECK: cube.cast signed %{{.*}} : f32 to i8
// CODE: .entry all_f32_kernel
cube.kernel @"all<f32>"(%m: !cube.memory<global, 16>, %n: index, %down: i1, %x: f32)
    attributes {cube_dim = array<i32: 8, 2, 1>, index_bits = 64 : i32, unchecked} {
  %true = arith.constant true
  %pos = cube.cube_pos y : index loc("user.cpp":12:7)
  %count = cube.cube_count all : index
  %init = cube.splat %x : vector<4xf32>
  %sum = cube.loop %i = %pos to %n step %count down %down : index carry(%s = %init) -> (vector<4xf32>) {
    %ok = cube.in_bounds %i, %n : index
    %v = cube.load %m[%i] if %ok align 16 : vector<4xf32>, !cube.memory<global, 16>, index
    %t = arith.addf %s, %v : vector<4xf32>
    cube.next %true, %t : vector<4xf32>
  } {unroll = 2 : i32}
  %most = cube.reduce max %sum : vector<4xf32>
  %byte = cube.cast signed %most : f32 to i8
  cube.store %byte, %m[%n] align 1 : i8, !cube.memory<global, 16>, index
}
