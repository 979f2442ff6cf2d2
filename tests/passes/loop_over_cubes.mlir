// RUN: cube-opt %s --loop-over-cubes --lower-ranges --keep-to-the-end | FileCheck %s

// A unit that terminates has further cubes to run, so it must not retire.
// CHECK-LABEL:   cube.kernel @indirect
// CHECK-COUNT-3: cube.load %arg1
// CHECK:         cube.loop carry(%[[CUBE:[a-z0-9]*]] =
// CHECK-NOT:     cube.retire
// CHECK:         cube.store %[[CUBE]], %arg0
// CHECK:         cube.next
cube.kernel @indirect(%out: !cube.memory<global, 4>, %count: !cube.memory<global, 4>, %axes: i32)
    attributes {cube_dim = array<i32: 64, 1, 1>, indirect} {
  %c5 = arith.constant 5 : i32
  %unit = cube.unit_pos
  %leaves = arith.cmpi ult, %unit, %c5 : i32
  scf.if %leaves {
    cube.retire
  } else {
    cube.barrier cube
    %cube = cube.cube_pos all : i32
    cube.store %cube, %out[%unit] align 4 : i32, !cube.memory<global, 4>, i32
  }
}
