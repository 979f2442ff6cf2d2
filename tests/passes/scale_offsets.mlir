// RUN: cube-opt %s --scale-offsets --lower-index --fold | FileCheck %s

// CHECK-LABEL: @narrow
// CHECK:      %[[WIDE:.*]] = cube.cast signed %arg1 : i32 to i64
// CHECK-NEXT: %[[SCALED:.*]] = arith.muli %[[WIDE]], %c16_i64
// CHECK-NEXT: %[[OFFSET:.*]] = arith.addi %[[SCALED]], %c4_i64
// CHECK-NEXT: cube.store %arg1, %arg0[%[[OFFSET]]]
cube.kernel @narrow(%m: !cube.memory<global, 16>, %i: i32) attributes {cube_dim = array<i32: 1, 1, 1>, index_bits = 32 : i32} {
  %4 = arith.constant 4 : index
  %16 = arith.constant 16 : index
  %index = cube.cast signed %i : i32 to index
  %start = arith.muli %index, %16 : index
  %offset = arith.addi %start, %4 : index
  cube.store %i, %m[%offset] align 4 : i32, !cube.memory<global, 16>, index
}

// CHECK-LABEL: @wide
// CHECK-NOT: to i32
cube.kernel @wide(%m: !cube.memory<global, 16>, %index: index, %x: i32) attributes {cube_dim = array<i32: 1, 1, 1>, index_bits = 64 : i32} {
  %4 = arith.constant 4 : index
  %offset = arith.muli %index, %4 : index
  cube.store %x, %m[%offset] align 4 : i32, !cube.memory<global, 16>, index
}
