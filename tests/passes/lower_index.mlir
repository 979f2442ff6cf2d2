// RUN: cube-opt --lower-index %s | FileCheck %s

// Arguments under 2^31 have a sum that fits 32 bits, and a product that does not.
// CHECK-LABEL: @by_range(%arg0: i32, %arg1: i32)
// CHECK: arith.addi %arg0, %arg1 : i32
// CHECK: arith.muli {{.*}} : i64
// CHECK: arith.divui {{.*}} : i64
// CHECK-NOT: index
cube.kernel @by_range(%a: index, %b: index) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %sum = arith.addi %a, %b : index
  %product = arith.muli %a, %b : index
  %quotient = arith.divui %product, %sum : index
  %all = cube.cast %quotient : index to i64
  cube.print "%llu", %all : i64
}

// CHECK-LABEL: @low_bits
// CHECK: arith.muli %arg0, %arg0 : i32
// CHECK: arith.subi {{.*}} : i32
cube.kernel @low_bits(%m: index, %out: !cube.memory<global, 16>, %at: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %square = arith.muli %m, %m : index
  %less = arith.subi %m, %square : index
  %low = cube.cast %less : index to i32
  cube.store %low, %out[%at] align 4 : i32, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @wide_arguments(%arg0: i64)
cube.kernel @wide_arguments(%n: index) attributes {cube_dim = array<i32: 64, 1, 1>, index_bits = 64 : i32} {
}
