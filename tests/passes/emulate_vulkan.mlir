// RUN: cube-opt --target=spirv --emulate-bytes --emulate-math --emulate-exact --emulate-integers %s | FileCheck %s

// CHECK-LABEL: @remainder
// CHECK: arith.divsi {{.*}} : i32
// CHECK-NOT: arith.remsi
// CHECK: arith.subi {{.*}} : i32
// CHECK: cube.cast {{.*}} : i32 to i8
cube.kernel @remainder(%a: i8, %b: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %r = arith.remsi %a, %b : i8
}

// The device's division gives a guess, and integers are the slow path.
// CHECK-LABEL: @quotient
// CHECK: arith.divf {{.*}} fastmath<afn>
// CHECK: } else {
// CHECK: math.ctlz
cube.kernel @quotient(%a: f32, %b: f32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %q = cube.builtin div_exact(%a, %b) : f32
}

// CHECK-LABEL: @library
// CHECK-NEXT: math.exp %arg0 fastmath<afn>
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK-NOT: cube.builtin
cube.kernel @library(%x: f32, %n: i32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %fast = math.exp %x fastmath<afn> : f32
  %exact = math.exp %x : f32
  %dot = cube.builtin dot4(%n, %n, %n) : i32
}
