// RUN: cube-opt --lower-assertions %s | FileCheck %s

// CHECK: @fails(%arg0: i1, %[[REPORT:.*]]: !cube.memory<global, 8>)
// CHECK-SAME: assertions = ["kernel fails (user.cpp:7): too late"]
// CHECK: scf.if
// CHECK: cube.atomic store %{{.*}}, %[[REPORT]]
// CHECK-NOT: cube.fail
cube.kernel @fails(%c: i1) attributes {cube_dim = array<i32: 64, 1, 1>} {
  scf.if %c { cube.fail "too late" loc("user.cpp":7:1) }
}
