// RUN: cube-opt --prove-bounds %s | FileCheck %s

// CHECK-LABEL: @under_a_branch
// CHECK: cube.store %arg1, %arg0[%arg1] align
// CHECK: else
// CHECK: cube.store %arg1, %arg0[%arg1] if
// CHECK: }
// CHECK: cube.store %arg1, %arg0[%arg1] if
cube.kernel @under_a_branch(%m: !cube.memory<global, 16>, %i: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %ok = cube.in_bounds %i, %n : i32
  %below = arith.cmpi ult, %i, %n : i32
  scf.if %below {
    cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32
  } else {
    cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32
  }
  cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32
}

// A signed comparison lets negative numbers through, unless they are ruled out too.
// CHECK-LABEL: @signed
// CHECK: cube.store %arg1, %arg0[%arg1] if
// CHECK: cube.loop
// CHECK: cube.store %{{.*}}] align
cube.kernel @signed(%m: !cube.memory<global, 16>, %i: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %0 = arith.constant 0 : i32
  %ok = cube.in_bounds %i, %n : i32
  %below = arith.cmpi slt, %i, %n : i32
  scf.if %below { cube.store %i, %m[%i] if %ok align 4 : i32, !cube.memory<global, 16>, i32 }
  cube.loop %k = %0 to %n step %i : i32 {
    %inside = cube.in_bounds %k, %n : i32
    cube.store %k, %m[%k] if %inside align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %below
  } {is_signed}
}

// CHECK-LABEL: @by_range
// CHECK: cube.store %{{.*}}] align
// CHECK: cube.store %{{.*}}] align
// CHECK: cube.store %{{.*}}] if
cube.kernel @by_range(%m: !cube.memory<global, 16>, %i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %63 = arith.constant 63 : i32
  %64 = arith.constant 64 : i32
  %masked = arith.andi %i, %63 : i32
  %unit = cube.unit_pos
  %a = cube.in_bounds %masked, %64 : i32
  %b = cube.in_bounds %unit, %64 : i32
  %c = cube.in_bounds %unit, %63 : i32
  cube.store %i, %m[%masked] if %a align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %i, %m[%unit] if %b align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %i, %m[%unit] if %c align 4 : i32, !cube.memory<global, 16>, i32
}
