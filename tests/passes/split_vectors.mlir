// RUN: cube-opt --max-lanes=4 --split-vectors %s | FileCheck %s
// RUN: cube-opt --target=sm_90 --split-vectors %s | FileCheck %s --check-prefix=PTX

// CHECK-LABEL: @cast
// CHECK: %[[LOW:.*]] = cube.load %arg0[%arg1] align 16 : vector<4xf32>
// CHECK: %[[NEXT:.*]] = arith.addi %arg1, %c16_i32
// CHECK: %[[HIGH:.*]] = cube.load %arg0[%[[NEXT]]] align 16 : vector<4xf32>
// CHECK: %[[A:.*]] = cube.cast %[[LOW]] : vector<4xf32> to vector<4xf16>
// CHECK: %[[B:.*]] = cube.cast %[[HIGH]] : vector<4xf32> to vector<4xf16>
// CHECK-COUNT-2: arith.mulf %{{.*}} : vector<4xf16>
// CHECK: cube.store %{{.*}} : vector<8xf16>
// PTX-LABEL: @cast
// PTX-COUNT-4: cube.cast %{{.*}} : vector<2xf32> to vector<2xf16>
// PTX-COUNT-4: arith.mulf %{{.*}} : vector<2xf16>
cube.kernel @cast(%m: !cube.memory<global, 16>, %at: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.load %m[%at] align 16 : vector<8xf32>, !cube.memory<global, 16>, i32
  %h = cube.cast %v : vector<8xf32> to vector<8xf16>
  %square = arith.mulf %h, %h : vector<8xf16>
  cube.store %square, %m[%at] align 16 : vector<8xf16>, !cube.memory<global, 16>, i32
}

// CHECK-LABEL: @six_in_a_loop
// CHECK: cube.loop carry({{.*}}) -> (vector<4xf32>, vector<2xf32>) {
// CHECK-NEXT: arith.addf %{{.*}} : vector<4xf32>
// CHECK-NEXT: arith.addf %{{.*}} : vector<2xf32>
// CHECK-COUNT-5: arith.maxnumf %{{.*}} : f32
// CHECK-NOT: vector<6x
cube.kernel @six_in_a_loop(%x: f32, %go: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %init = cube.splat %x : vector<6xf32>
  %last = cube.loop carry(%v = %init) -> (vector<6xf32>) {
    %twice = arith.addf %v, %v : vector<6xf32>
    cube.next %go, %twice : vector<6xf32>
  }
  %most = cube.reduce max %last : vector<6xf32>
}

// CHECK-LABEL: @run_time_lane
// CHECK-COUNT-6: arith.select
// CHECK-NOT: _lane
cube.kernel @run_time_lane(%m: !cube.memory<global, 16>, %lane: i32, %x: i8) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.load %m[%lane] align 1 : vector<3xi8>, !cube.memory<global, 16>, i32
  %w = cube.set_lane %v[%lane] = %x : vector<3xi8>, i32
  %y = cube.get_lane %w[%lane] : vector<3xi8>, i32
}

// CHECK-LABEL: @bitcast
// CHECK: arith.shrui %arg0, %c16_i32
// CHECK-NOT: cube.bitcast
cube.kernel @bitcast(%word: i32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %halves = cube.bitcast %word : i32 to vector<2xi16>
}
