// RUN: cube-opt --promote-arrays --variables-to-ssa --fold %s | FileCheck %s

// CHECK-LABEL: @constant_offsets
// CHECK-NOT: cube.array
// CHECK: cube.store %arg2, %arg0
cube.kernel @constant_offsets(%m: !cube.memory<global, 16>, %i: i32, %j: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %0 = arith.constant 0 : i32
  %4 = arith.constant 4 : i32
  %a = cube.array 8 : !cube.memory<local, 16>
  %pair = cube.concat %i, %j : (i32, i32) -> vector<2xi32>
  cube.store %pair, %a[%0] align 8 : vector<2xi32>, !cube.memory<local, 16>, i32
  %second = cube.load %a[%4] align 4 : i32, !cube.memory<local, 16>, i32
  cube.store %second, %m[%0] align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @run_time_offset
// CHECK: cube.array 8
cube.kernel @run_time_offset(%i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %a = cube.array 8 : !cube.memory<local, 16>
  cube.store %i, %a[%i] align 4 : i32, !cube.memory<local, 16>, i32
}
