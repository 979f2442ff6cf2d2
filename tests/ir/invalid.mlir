// RUN: cube-opt --allow-unregistered-dialect --split-input-file --verify-diagnostics %s

// expected-error @+1 {{three positive extents}}
cube.kernel @k() attributes {cube_dim = array<i32: 0, 1, 1>} {}

// -----

// expected-error @+1 {{index_bits of 32 or 64}}
cube.kernel @k() attributes {cube_dim = array<i32: 1, 1, 1>, index_bits = 16 : i32} {}

// -----

// expected-error @+1 {{takes scalars and global memory}}
cube.kernel @k(%m: !cube.memory<local, 16>) attributes {cube_dim = array<i32: 64, 1, 1>} {}

// -----

// expected-error @+1 {{alignment that is a power of 2}}
cube.kernel @k(%m: !cube.memory<global, 3>) attributes {cube_dim = array<i32: 64, 1, 1>} {}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{makes local memory}}
  %a = cube.array 4 : !cube.memory<global, 16>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{in memory}}
  %a = cube.load %m[%i] align 4 : index, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{alignment that is a power of 2}}
  cube.store %i, %m[%i] align 3 : i32, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{is not inside a loop}}
  cube.exit loop
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{must end in cube.next}}
  cube.loop { "test.end"() : () -> () }
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{must pass on the types that its loop carries}}
  %r = cube.loop carry(%s = %i) -> (i32) { cube.next %b, %b : i1 }
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs a range to count down or to unroll}}
  cube.loop { cube.next %b } {unroll = 2 : i32}
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs a begin, an end and a step}}
  "cube.loop"(%i) <{operandSegmentSizes = array<i32: 1, 0, 0>}> ({ cube.next %b }) : (i32) -> ()
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs one result for each carried value}}
  "cube.loop"(%i) <{operandSegmentSizes = array<i32: 0, 0, 1>}> ({ cube.next %b }) : (i32) -> ()
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs block arguments}}
  "cube.loop"(%i, %i, %i) <{operandSegmentSizes = array<i32: 3, 0, 0>}> ({ cube.next %b }) : (i32, i32, i32) -> ()
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.splat %x : vector<4xf32>
  // expected-error @+1 {{cannot change the width}}
  %r = cube.cast %v : vector<4xf32> to f16
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{compare with zero}}
  %r = cube.cast %i : i32 to i1
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{same size in bytes}}
  %r = cube.bitcast %i : i32 to vector<3xi8>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{mixes element types}}
  %r = cube.concat %i, %x : (i32, f32) -> vector<2xf32>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.splat %x : vector<4xf32>
  // expected-error @+1 {{is given 5 lanes}}
  %r = cube.concat %v, %x : (vector<4xf32>, f32) -> vector<4xf32>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.splat %x : vector<4xf32>
  // expected-error @+1 {{reaches past the last lane}}
  %r = cube.extract %v[3] : vector<4xf32> to vector<2xf32>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.splat %x : vector<4xf32>
  // expected-error @+1 {{mixes element types}}
  %r = cube.extract %v[0] : vector<4xf32> to i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %v = cube.splat %x : vector<4xf32>
  // expected-error @+1 {{combines i1 with all or any}}
  %r = cube.reduce any %v : vector<4xf32>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{makes shared memory}}
  %s = cube.shared 4 : !cube.memory<global, 16>
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  %a = cube.array 4 : !cube.memory<local, 16>
  // expected-error @+1 {{needs global or shared memory}}
  %r = cube.atomic add %i, %a[%i] : i32, !cube.memory<local, 16>, i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{for compare_exchange alone}}
  %r = cube.atomic compare_exchange %i, %m[%i] : i32, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs integers for bit operations}}
  %r = cube.atomic bit_or %x, %m[%i] : f32, !cube.memory<global, 16>, i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{vote with cube.ballot}}
  %r = cube.plane_reduce total add %b : i1
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{gives one i8 for each lane}}
  %r = cube.encode e4m3 %x : f32 to i32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{gives one f32 for each i8}}
  %r = cube.decode e4m3 %i : i32 to f32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{needs 2 operands}}
  %r = cube.builtin hypot(%x) : f32
}

// -----

cube.kernel @k(%m: !cube.memory<global, 16>, %i: i32, %b: i1, %x: f32) attributes {cube_dim = array<i32: 64, 1, 1>} {
  // expected-error @+1 {{is not for}}
  %r = cube.builtin hypot(%i, %i) : i32
}
