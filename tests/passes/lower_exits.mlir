// RUN: cube-opt --lower-exits %s | FileCheck %s
// RUN: cube-opt --lower-exits --variables-to-ssa --fold %s | FileCheck %s --check-prefix=FOLDED

// CHECK-LABEL: @break
// CHECK: cube.loop
// CHECK:   %[[GO:.*]] = cube.var
// CHECK:   %[[LIVE:.*]] = cube.var
// CHECK:   scf.if %arg2 {
// CHECK:     cube.set %[[LIVE]] = %false
// CHECK:     cube.set %[[GO]] = %false
// CHECK:   %[[IS_LIVE:.*]] = cube.get %[[LIVE]]
// CHECK:   scf.if %[[IS_LIVE]] {
// CHECK:     cube.store
// CHECK:   %[[GOES:.*]] = cube.get %[[GO]]
// CHECK:   cube.next %[[GOES]]
// CHECK-NOT: cube.exit
// FOLDED-LABEL: @break
// FOLDED: %[[STAYS:.*]] = arith.xori %arg2, %true
// FOLDED: scf.if %[[STAYS]] {
// FOLDED: cube.next %[[STAYS]]
cube.kernel @break(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  cube.loop {
    scf.if %c { cube.exit loop }
    cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  }
}

// FOLDED-LABEL: @continue
// FOLDED: scf.if
// FOLDED: cube.next %true
cube.kernel @continue(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  cube.loop %k = %i to %i step %i : i32 {
    scf.if %c { cube.exit iteration }
    cube.store %k, %m[%k] align 4 : i32, !cube.memory<global, 16>, i32
    cube.next %true
  }
}

// Leaving the kernel stops the loop, and skips what follows it.
// FOLDED-LABEL: @terminate
// FOLDED: %[[ALIVE:.*]] = cube.loop
// FOLDED: scf.if %[[ALIVE]] {
// FOLDED-NEXT: cube.store
cube.kernel @terminate(%m: !cube.memory<global, 16>, %i: i32, %c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %true = arith.constant true
  cube.loop %k = %i to %i step %i : i32 {
    scf.if %c { cube.exit kernel }
    cube.next %true
  }
  cube.store %i, %m[%i] align 4 : i32, !cube.memory<global, 16>, i32
}
