// RUN: cube-opt %s | cube-opt | FileCheck %s
// RUN: cube-opt %s --target=sm_90a --emit-code -o /dev/null | FileCheck %s --check-prefix=PTX

!global = !cube.memory<global, 16>
!shared = !cube.memory<shared, 16>

// CHECK: cube.bulk_load %arg0[%arg2] to %[[SHARED:.*]][%arg3] bytes %arg3 signal %arg3
// CHECK: cube.mbarrier_complete %arg3 bytes %arg3
// CHECK: cube.proxy_fence for %[[SHARED]]
// CHECK: cube.bulk_store %[[SHARED]][%arg3] to %arg1[%arg2] bytes %arg3

// Only the buffer that the kernel writes needs a fence.
// PTX-NOT: fence.proxy.async.global
// PTX: @some cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
// PTX: mbarrier.complete_tx
// PTX: fence.proxy.async.global
// PTX: @some cp.async.bulk.global.shared::cta.bulk_group
// PTX: cp.async.bulk.wait_group 0
cube.kernel @copies(%from: !global, %to: !global, %at: i64, %n: i32) attributes {cube_dim = array<i32: 32, 1, 1>, disjoint} {
  %shared = cube.shared 256 : !shared
  cube.bulk_load %from[%at] to %shared[%n] bytes %n signal %n : !global, !shared
  cube.mbarrier_complete %n bytes %n
  cube.proxy_fence for %shared : !shared
  cube.bulk_store %shared[%n] to %to[%at] bytes %n : !shared, !global
  cube.copy_wait pending 0
}
