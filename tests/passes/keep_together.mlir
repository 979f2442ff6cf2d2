// RUN: cube-opt --target=spirv --keep-together %s | FileCheck %s

// The barrier leaves the branch, and what stood around it stays under the flag.
// CHECK-LABEL: @terminated
// CHECK: %[[LIVE:.*]] = arith.cmpi
// CHECK: scf.if %true
// CHECK-NEXT: %[[X:.*]] = scf.if %[[LIVE]]
// CHECK-NEXT: cube.load
// CHECK: cube.barrier cube
// CHECK-NEXT: scf.if %[[LIVE]]
// CHECK-NEXT: cube.store %[[X]]
// CHECK-NOT: cube.retire
cube.kernel @terminated(%m: !cube.memory<global, 4>, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %u = cube.unit_pos
  %live = arith.cmpi ult, %u, %n : i32
  scf.if %live {
    %x = cube.load %m[%u] align 4 : i32, !cube.memory<global, 4>, i32
    cube.barrier cube
    cube.store %x, %m[%n] align 4 : i32, !cube.memory<global, 4>, i32
  } else {
    cube.retire
  }
}

// The cube is filled up to whole planes, and a loop goes on while any unit of the plane does.
// CHECK-LABEL: @votes
// CHECK-SAME: cube_dim = array<i32: 64, 1, 1>
// CHECK: cube.loop carry(%[[I:.*]] = %{{.*}}, %[[THERE:.*]] = %{{.*}})
// CHECK: %[[VOTE:.*]] = arith.andi %[[THERE]]
// CHECK: cube.ballot %[[VOTE]]
// CHECK: %[[GOES:.*]] = arith.andi %[[THERE]]
// CHECK: cube.ballot %[[GOES]]
cube.kernel @votes(%c: i1, %one: i32) attributes {cube_dim = array<i32: 40, 1, 1>} {
  %u = cube.unit_pos
  %last = cube.loop carry(%i = %u) -> (i32) {
    %votes = cube.ballot %c
    %less = arith.subi %i, %one : i32
    %go = arith.cmpi sgt, %less, %one : i32
    cube.next %go, %less : i32
  }
}

// A unit that has left has a zero for the divisor.
// CHECK-LABEL: @remainder
// CHECK: cube.barrier cube
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.remui
cube.kernel @remainder(%m: !cube.memory<global, 4>, %n: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %u = cube.unit_pos
  %live = arith.cmpi ult, %u, %n : i32
  scf.if %live {
    %x = cube.load %m[%u] align 4 : i32, !cube.memory<global, 4>, i32
    cube.barrier cube
    %rest = arith.remui %u, %x : i32
    cube.store %rest, %m[%u] align 4 : i32, !cube.memory<global, 4>, i32
  } else {
    cube.retire
  }
}
