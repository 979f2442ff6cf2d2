// RUN: cube-opt --split-input-file --verify-diagnostics %s

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  // expected-error @+1 {{a tile cannot hold}}
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<8 x 128 x i1, row_major, panel 16, stride 128>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  // expected-error @+1 {{stored in eights of rows}}
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<4 x 16 x f16, row_major, panel 32, stride 256>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  // expected-error @+1 {{panels are 16, 32, 64 or 128 bytes wide}}
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<8 x 24 x f16, row_major, panel 48, stride 512>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %a = cube.array 2048 : !cube.memory<local, 16>
  // expected-error @+1 {{needs shared memory}}
  %t = cube.tile %a[%n] skip %n : !cube.memory<local, 16> to !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{this fragment cannot hold}}
  %d:2 = cube.mma_wait (%n, %n) pending 0 : !cube.fragment<accumulator, 16 x 8 x f16>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{a multiple of 16 x 8}}
  %d:2 = cube.mma_wait (%n, %n) pending 0 : !cube.fragment<accumulator, 8 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{the words of an accumulator}}
  %d:4 = cube.mma_wait (%n, %n) pending 0 : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{maximum value is 7}}
  %d:4 = cube.mma_wait (%n, %n, %n, %n) pending 8 : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
  // expected-error @+1 {{with the tile's shape}}
  %a:4 = cube.load_matrix %t : !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048> to !cube.fragment<left, 16 x 16 x f16>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 32 x i8, column_major, panel 16, stride 512>
  // expected-error @+1 {{transposes only 16-bit}}
  %a:4 = cube.load_matrix %t : !cube.tile<16 x 32 x i8, column_major, panel 16, stride 512> to !cube.fragment<left, 16 x 32 x i8>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{takes ten words}}
  %d = cube.mma f16 (%n) : i32
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %l = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<32 x 16 x f16, row_major, panel 32, stride 1024>
  %r = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>
  // expected-error @+1 {{a left tile of 64 x K}}
  %d:4 = cube.mma_async %l : !cube.tile<32 x 16 x f16, row_major, panel 32, stride 1024>, %r : !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>, (%n, %n, %n, %n) if %b : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %l = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
  %r = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>
  // expected-error @+1 {{an accumulator of 16 x N that suits it}}
  %d:4 = cube.mma_async %l : !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>, %r : !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>, (%n, %n, %n, %n) if %b : !cube.fragment<accumulator, 16 x 8 x i32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %l = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 4 x f64, row_major, panel 32, stride 2048>
  %r = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<4 x 8 x f64, column_major, panel 32, stride 256>
  // expected-error @+1 {{does not multiply}}
  %d:4 = cube.mma_async %l : !cube.tile<64 x 4 x f64, row_major, panel 32, stride 2048>, %r : !cube.tile<4 x 8 x f64, column_major, panel 32, stride 256>, (%n, %n, %n, %n) if %b : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %l = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
  %r = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 8 x f16, row_major, panel 16, stride 256>
  // expected-error @+1 {{panels of 32 bytes or more}}
  %d:4 = cube.mma_async %l : !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>, %r : !cube.tile<16 x 8 x f16, row_major, panel 16, stride 256>, (%n, %n, %n, %n) if %b : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %l = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 32 x f8E5M2, column_major, panel 64, stride 2048>
  %r = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<32 x 8 x f8E5M2, column_major, panel 32, stride 256>
  // expected-error @+1 {{stored along K}}
  %d:4 = cube.mma_async %l : !cube.tile<64 x 32 x f8E5M2, column_major, panel 64, stride 2048>, %r : !cube.tile<32 x 8 x f8E5M2, column_major, panel 32, stride 256>, (%n, %n, %n, %n) if %b : !cube.fragment<accumulator, 16 x 8 x f32>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
  // expected-error @+1 {{2 to 5 coordinates}}
  cube.tensor_store %t to %map[%n] : !cube.tile<64 x 16 x f16, row_major, panel 32, stride 2048>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  %m = cube.shared 4096 : !cube.memory<shared, 1024>
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>
  // expected-error @+1 {{a row_major tile}}
  cube.tensor_load %map[%n, %n] to %t signal %n : !cube.tile<16 x 8 x f16, column_major, panel 32, stride 256>
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{value is positive}}
  cube.mbarrier_init %n count 1 arrivals 0
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{in steps of 8}}
  cube.role from 0 planes 4 registers 42
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{whole warpgroups}}
  cube.role from 0 planes 2 registers 40
}

// -----

cube.kernel @k(%map: i64, %n: i32, %b: i1) attributes {cube_dim = array<i32: 128, 1, 1>, tensor_maps = array<i32: 0>} {
  // expected-error @+1 {{planes that the cube does not have}}
  cube.role_barrier 1 from 2 planes 4
}

// -----

cube.kernel @k(%buffer: !cube.memory<global, 16>, %n: i32) attributes {cube_dim = array<i32: 32, 1, 1>} {
  // expected-error @+1 {{is async only to shared memory}}
  cube.store async %n, %buffer[%n] align 4 : i32, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @k(%n: i32) attributes {cube_dim = array<i32: 32, 1, 1>} {
  %m = cube.shared 512 : !cube.memory<shared, 1024>
  %t = cube.tile %m[%n] skip %n : !cube.memory<shared, 1024> to !cube.tile<16 x 16 x f16, row_major, panel 32, stride 512>
  // expected-error @+1 {{takes the words of a 16-bit left operand}}
  cube.store_matrix (%n, %n) : !cube.fragment<left, 16 x 16 x f16> to %t : !cube.tile<16 x 16 x f16, row_major, panel 32, stride 512>
}

// -----

// expected-error @+1 {{needs a cluster of three sides}}
cube.kernel @k() attributes {cube_dim = array<i32: 32, 1, 1>, cluster = array<i32: 2>} {
}

// -----

cube.kernel @k(%buffer: !cube.memory<global, 16>, %at: i64, %n: i32) attributes {cube_dim = array<i32: 32, 1, 1>} {
  // expected-error @+1 {{copies between a buffer and shared memory}}
  cube.bulk_store %buffer[%n] to %buffer[%at] bytes %n : !cube.memory<global, 16>, !cube.memory<global, 16>
}

// -----

cube.kernel @k(%n: i32) attributes {cube_dim = array<i32: 32, 1, 1>} {
  // expected-error @+1 {{gives as many as the accumulator has}}
  %sums = cube.cooperative_mma f16 (%n), (%n), (%n, %n) : i32
}

// -----

cube.kernel @k(%buffer: !cube.memory<global, 16>) attributes {cube_dim = array<i32: 8, 1, 1>} {
  // expected-error @+1 {{takes arrays}}
  cube.array_mma bf16 %buffer, %buffer, %buffer {rows = 16 : i32, columns = 8 : i32, depth = 16 : i32} : !cube.memory<global, 16>, !cube.memory<global, 16>, !cube.memory<global, 16>
}
