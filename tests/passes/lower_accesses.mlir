// RUN: cube-opt --target=spirv --lower-accesses %s | FileCheck %s --check-prefixes=CHECK,BYTES
// RUN: cube-opt --target=spirv-minimal --lower-accesses %s | FileCheck %s --check-prefixes=CHECK,WORDS

// CHECK-LABEL: @halves
// CHECK: scf.if %arg2
// CHECK-NEXT: cube.load {{.*}} align 16 : vector<4xi32>
// CHECK-NEXT: cube.bitcast {{.*}} to vector<8xf16>
cube.kernel @halves(%m: !cube.memory<global, 16>, %at: i32, %c: i1) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %x = cube.load %m[%at] if %c align 16 : vector<8xf16>, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @byte
// BYTES-NOT: cube.atomic
// BYTES: cube.store {{.*}} : i8
// WORDS: cube.address
// WORDS: cube.atomic bit_and
// WORDS-NEXT: cube.atomic bit_or
cube.kernel @byte(%m: !cube.memory<global, 1>, %at: i32, %x: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  cube.store %x, %m[%at] align 1 : i8, !cube.memory<global, 1>, i32
}

// CHECK-LABEL: @float_maximum
// CHECK: cube.loop
// CHECK: arith.maxnumf
// CHECK: cube.atomic compare_exchange {{.*}} : i32
cube.kernel @float_maximum(%m: !cube.memory<global, 4>, %at: i32, %x: f32) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %old = cube.atomic max %x, %m[%at] : f32, !cube.memory<global, 4>, i32
}

// CHECK-LABEL: @array_of_bytes
// CHECK: cube.array
// CHECK-COUNT-2: cube.store %c0_i32, {{.*}} : i32
// CHECK: cube.load {{.*}} : i32
cube.kernel @array_of_bytes(%at: i32, %x: i8) attributes {cube_dim = array<i32: 1, 1, 1>} {
  %a = cube.array 7 : !cube.memory<local, 16>
  cube.store %x, %a[%at] align 1 : i8, !cube.memory<local, 16>, i32
}
