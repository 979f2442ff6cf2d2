// RUN: cube-opt --split-input-file --verify-diagnostics --target=sm_75 --pack-shared %s | FileCheck %s

// CHECK-LABEL: @across_a_barrier
// CHECK-SAME: shared_bytes = 120
// CHECK: cube.shared 100 at 0
// CHECK: cube.shared 60 at 0
// CHECK: cube.shared 8 at 112
cube.kernel @across_a_barrier(%i: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %before = cube.shared 100 : !cube.memory<shared, 16>
  %after = cube.shared 60 : !cube.memory<shared, 16>
  %throughout = cube.shared 8 : !cube.memory<shared, 16>
  cube.store %i, %before[%i] align 4 : i32, !cube.memory<shared, 16>, i32
  cube.store %i, %throughout[%i] align 4 : i32, !cube.memory<shared, 16>, i32
  cube.barrier cube
  cube.store %i, %after[%i] align 4 : i32, !cube.memory<shared, 16>, i32
  cube.store %i, %throughout[%i] align 4 : i32, !cube.memory<shared, 16>, i32
}

// -----

// None of these barriers is sure to lie between all uses of the two.
// CHECK-LABEL: @kept_apart
// CHECK-SAME: shared_bytes = 32
cube.kernel @kept_apart(%i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %a = cube.shared 16 : !cube.memory<shared, 16>
  %b = cube.shared 16 : !cube.memory<shared, 16>
  cube.loop {
    cube.store %i, %a[%i] align 4 : i32, !cube.memory<shared, 16>, i32
    cube.barrier cube
    cube.next %c
  }
  scf.if %c { cube.barrier cube }
  cube.barrier plane
  cube.store %i, %b[%i] align 4 : i32, !cube.memory<shared, 16>, i32
}

// -----

cube.kernel @too_large() attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{shared memory needs 65537 bytes, but sm_75 offers 65536}}
  %a = cube.shared 65537 : !cube.memory<shared, 16>
}
