// RUN: cube-opt --target=sm_90 --emulate-floats %s | FileCheck %s --check-prefixes=CHECK,NATIVE
// RUN: cube-opt --target=sm_75 --emulate-floats %s | FileCheck %s --check-prefixes=CHECK,OLD

// CHECK-LABEL: @add
// NATIVE-NEXT: arith.addf %arg0, %arg0 : bf16
// OLD: arith.shli
// OLD: arith.addf %{{.*}} : f32
// OLD-NOT: f32 to bf16
// OLD: arith.bitcast %{{.*}} : i16 to bf16
cube.kernel @add(%x: bf16) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %sum = arith.addf %x, %x : bf16
}

// CHECK-LABEL: @exp
// CHECK: cube.cast %arg0 : f16 to f32
// CHECK: math.exp %{{.*}} : f32
// CHECK: cube.cast %{{.*}} : f32 to f16
cube.kernel @exp(%x: f16) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %y = math.exp %x : f16
}

// The first of the two steps rounds to odd.
// CHECK-LABEL: @from_f64
// CHECK: cube.cast %arg0 : f64 to f32
// CHECK: arith.ori %{{.*}}, %c1_i32
// CHECK: cube.cast %{{.*}} : f32 to f16
cube.kernel @from_f64(%x: f64) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %y = cube.cast %x : f64 to f16
}
