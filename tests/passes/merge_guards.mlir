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

// CHECK-LABEL: @consecutive
// CHECK:         scf.if
// CHECK-COUNT-4:   cube.load %arg0[%{{[a-z0-9]*}}] align
// CHECK:         else
// CHECK-COUNT-4:   cube.load %arg0[%{{.*}}] if
cube.kernel @consecutive(%a: !cube.memory<global, 16>, %b: !cube.memory<global, 16>, %i: i32, %n: i32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %g = arith.cmpi ult, %i, %n : i32
  %x = cube.load %a[%i] if %g align 1 : i8, !cube.memory<global, 16>, i32
  %1 = arith.constant 1 : i32
  %i1 = arith.addi %i, %1 : i32
  %g1 = arith.cmpi ult, %i1, %n : i32
  %x1 = cube.load %a[%i1] if %g1 align 1 : i8, !cube.memory<global, 16>, i32
  %2 = arith.constant 2 : i32
  %i2 = arith.addi %i, %2 : i32
  %g2 = arith.cmpi ult, %i2, %n : i32
  %x2 = cube.load %a[%i2] if %g2 align 1 : i8, !cube.memory<global, 16>, i32
  %3 = arith.constant 3 : i32
  %i3 = arith.addi %i, %3 : i32
  %g3 = arith.cmpi ult, %i3, %n : i32
  %x3 = cube.load %a[%i3] if %g3 align 1 : i8, !cube.memory<global, 16>, i32
  %s = arith.addi %x, %x1 : i8
  %t = arith.addi %x2, %x3 : i8
  %u = arith.addi %s, %t : i8
  cube.store %u, %b[%i] align 1 : i8, !cube.memory<global, 16>, i32
}
