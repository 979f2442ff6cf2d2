// RUN: cube-opt --lower-guards --fold %s | FileCheck %s

// CHECK-LABEL: @checked
// CHECK: %[[OK:.*]] = arith.cmpi ult, %arg1, %arg2
// CHECK: cube.store %arg1, %arg0[%arg1] if %[[OK]]
cube.kernel @checked(%m: !cube.memory<global, 16>, %i: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %ok = cube.in_bounds %i, %n : i32
  cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @unchecked
// CHECK-NEXT: cube.store %arg1, %arg0[%arg1] align
cube.kernel @unchecked(%m: !cube.memory<global, 16>, %i: i32, %n: i32)
    attributes {cube_dim = array<i32: 64, 1, 1>, unchecked} {
  %ok = cube.in_bounds %i, %n : i32
  cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32
}
