// RUN: cube-opt %s | cube-opt | FileCheck %s
// RUN: cube-opt --target=sm_80 --emit-code -o /dev/null %s | FileCheck %s --check-prefix=PTX

// CHECK: cube.store async %
// CHECK: cube.load_commit
// CHECK: cube.load_wait pending 1

// Only the buffer that nothing writes is read late.
// PTX: cp.async.ca.shared.global [%r{{[0-9]+}}], [%rd{{[0-9]+}}], 4, %r{{[0-9]+}};
// PTX: ld.global
// PTX: st.shared
// PTX: cp.async.commit_group;
// PTX: cp.async.wait_group 1;

!buffer = !cube.memory<global, 16>
!shared = !cube.memory<shared, 16>

cube.kernel @loads(%in: !buffer, %out: !buffer, %n: i32, %inside: i1) attributes {cube_dim = array<i32: 32, 1, 1>, disjoint} {
  %zero = arith.constant 0 : i32
  %memory = cube.shared 256 : !shared
  %a = cube.load %in[%n] if %inside align 4 : i32, !buffer, i32
  cube.store async %a, %memory[%n] align 4 : i32, !shared, i32
  %b = cube.load %out[%n] align 4 : i32, !buffer, i32
  cube.store async %b, %memory[%zero] align 4 : i32, !shared, i32
  cube.load_commit
  cube.load_wait pending 1
  %c = cube.load %memory[%n] align 4 : i32, !shared, i32
  cube.store %c, %out[%zero] align 4 : i32, !buffer, i32
}
