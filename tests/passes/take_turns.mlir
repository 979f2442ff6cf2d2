// RUN: cube-opt --target=aarch64 --take-turns %s | FileCheck %s

// CHECK-LABEL: @by_cube
// CHECK: cube.loop
// CHECK: cube.store
// CHECK-NEXT: cube.barrier cube
// CHECK: cube.loop
// CHECK: cube.store
// CHECK-NOT: cube.barrier
cube.kernel @by_cube(%m: !cube.memory<global, 16>, %end: i32, %x: i8) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %64 = arith.constant 64 : i32
  %unit = cube.unit_pos
  cube.loop %i = %unit to %end step %64 : i32 {
    cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
    cube.next %true
  }
}

// CHECK-LABEL: @not_by_all
// CHECK-NOT: cube.barrier
cube.kernel @not_by_all(%m: !cube.memory<global, 16>, %end: i32, %x: i8) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  %64 = arith.constant 64 : i32
  %unit = cube.unit_pos
  %some = arith.cmpi ult, %unit, %end : i32
  scf.if %some {
    cube.loop %i = %unit to %end step %64 : i32 {
      cube.store %x, %m[%i] align 1 : i8, !cube.memory<global, 16>, i32
      cube.next %true
    }
  }
}
