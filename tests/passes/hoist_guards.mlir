// RUN: cube-opt %s --hoist-guards | FileCheck %s

// CHECK-LABEL: @linear
// CHECK:      scf.if
// CHECK-NEXT:   cube.loop
// CHECK:          %[[COLUMN:.*]] = cube.load %arg0[%{{.*}}] align 4
// CHECK-NEXT:     %[[GUARD:.*]] = cube.in_bounds %[[COLUMN]]
// CHECK-NEXT:     cube.store {{.*}} if %[[GUARD]]
// CHECK:      else
// CHECK:          cube.load %arg0[%{{.*}}] if
// CHECK:        {is_final, is_signed}
cube.kernel @linear(%m: !cube.memory<global, 16>, %len: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  cube.loop %k = %0 to %n step %1 : i32 {
    %i = arith.muli %k, %n : i32
    %inside = cube.in_bounds %i, %len : i32
    %column = cube.load %m[%i] if %inside align 4 : i32, !cube.memory<global, 16>, i32
    %other = cube.in_bounds %column, %len : i32
    cube.store %k, %m[%column] if %other align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  } {is_signed}
}

// CHECK-LABEL: @with_barrier
// CHECK-NOT: scf.if
cube.kernel @with_barrier(%m: !cube.memory<global, 16>, %len: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %unit = cube.unit_pos
  cube.loop %k = %0 to %n step %1 : i32 {
    %i = arith.addi %k, %unit : i32
    %inside = cube.in_bounds %i, %len : i32
    cube.store %k, %m[%i] if %inside align 4 : i32, !cube.memory<global, 16>, i32
    cube.barrier cube
    cube.next %true
  }
}

// CHECK-LABEL: @quadratic
// CHECK-NOT: scf.if
cube.kernel @quadratic(%m: !cube.memory<global, 16>, %len: i32, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  cube.loop %k = %0 to %n step %1 : i32 {
    %i = arith.muli %k, %k : i32
    %inside = cube.in_bounds %i, %len : i32
    cube.store %k, %m[%i] if %inside align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  }
}
