// RUN: cube-opt %s --merge-guards --fold | FileCheck %s

// CHECK-LABEL: @disjoint
// CHECK:      scf.if %arg3
// CHECK-NEXT:   cube.load %arg0[%arg2] align
// CHECK-NEXT:   arith.addi
// CHECK-NEXT:   cube.load %arg0[%{{.*}}] align
// CHECK:      scf.if %arg3
// CHECK-COUNT-2: cube.store
cube.kernel @disjoint(%a: !cube.memory<global, 16>, %b: !cube.memory<global, 16>, %i: i32, %g: i1) attributes {cube_dim = array<i32: 1, 1, 1>, disjoint} {
  %4 = arith.constant 4 : i32
  %x = cube.load %a[%i] if %g align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %x, %b[%i] if %g align 4 : i32, !cube.memory<global, 16>, i32
  %j = arith.addi %i, %4 : i32
  %y = cube.load %a[%j] if %g align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %y, %b[%j] if %g align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @may_overlap
// CHECK-NOT: scf.if
cube.kernel @may_overlap(%a: !cube.memory<global, 16>, %b: !cube.memory<global, 16>, %i: i32, %g: i1) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %4 = arith.constant 4 : i32
  %x = cube.load %a[%i] if %g align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %x, %b[%i] if %g align 4 : i32, !cube.memory<global, 16>, i32
  %j = arith.addi %i, %4 : i32
  %y = cube.load %a[%j] if %g align 4 : i32, !cube.memory<global, 16>, i32
  cube.store %y, %b[%j] if %g align 4 : i32, !cube.memory<global, 16>, i32
}
