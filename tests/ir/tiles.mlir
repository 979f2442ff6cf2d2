// RUN: cube-opt %s | cube-opt | FileCheck %s
// RUN: cube-opt --mlir-print-op-generic %s | cube-opt --target=sm_90a --emit-code -o /dev/null | FileCheck %s --check-prefix=PTX

// CHECK: cube.mbarrier_init %{{.*}} count 2 arrivals 1
// CHECK: cube.tile %{{.*}}[%{{.*}}] skip %{{.*}} : !cube.memory<shared, 1024> to !cube.tile<64 x 16 x bf16, row_major, panel 32, stride 2048>
// CHECK: cube.role from 0 planes 4 registers 40
// CHECK: cube.tensor_load %arg0[%{{.*}}, %{{.*}}] to %{{.*}} signal %{{.*}} multicast %{{.*}} : !cube.tile<64 x 16
// CHECK: %[[A:.*]]:4 = cube.load_matrix %{{.*}} to !cube.fragment<left, 16 x 16 x bf16>
// CHECK: cube.mma_async(%[[A]]#0, %[[A]]#1, %[[A]]#2, %[[A]]#3), %{{.*}} : !cube.tile<16 x 8 x bf16, column_major
// CHECK: cube.mma_wait({{.*}}) pending 0 : !cube.fragment<accumulator, 16 x 8 x f32>
// CHECK: cube.role_barrier 2 from 4 planes 4

// PTX-COUNT-2: mbarrier.init.shared::cta.b64 [%r{{[0-9]+}}], 1;
// PTX: fence.mbarrier_init.release.cluster
// PTX: barrier.cluster.arrive
// PTX-DAG: setmaxnreg.dec.sync.aligned.u32 40;
// PTX-DAG: mbarrier.expect_tx
// PTX-DAG: mbarrier.arrive.shared::cta.b64
// PTX-DAG: cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
// PTX-DAG: setmaxnreg.inc.sync.aligned.u32 256;
// PTX-DAG: mbarrier.try_wait.parity
// PTX-DAG: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// PTX-DAG: wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {{.*}}, {{.*}}, %rd{{[0-9]+}}, %rd{{[0-9]+}}, %p{{[0-9]+}}, 1, 1, 0, 0;
// PTX-DAG: wgmma.wait_group.sync.aligned 0;
// PTX-DAG: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// PTX-DAG: fence.proxy.async.shared::cta;
// PTX-DAG: barrier.sync 2, 128;
// PTX-DAG: cp.async.bulk.tensor.2d.global.shared::cta.bulk_group
// PTX-DAG: cp.async.bulk.wait_group.read 0;
// PTX-DAG: mapa.shared::cluster.u32

!shared = !cube.memory<shared, 1024>
!left = !cube.tile<64 x 16 x bf16, row_major, panel 32, stride 2048>
!part = !cube.tile<16 x 16 x bf16, row_major, panel 32, stride 2048>
!right = !cube.tile<16 x 8 x bf16, column_major, panel 32, stride 2048>
!sums = !cube.fragment<accumulator, 16 x 8 x f32>

cube.kernel @all(%map: i64, %n: i32, %adds: i1) attributes {cube_dim = array<i32: 256, 1, 1>, tensor_maps = array<i32: 0>, cluster = array<i32: 2, 1, 1>, resident = 1 : i32} {
  %zero = arith.constant 0 : i32
  %four = arith.constant 4 : i32
  %memory = cube.shared 2048 : !shared
  %words = cube.shared 16 : !cube.memory<shared, 16>
  %address = cube.address %words : !cube.memory<shared, 16>
  %barrier = cube.cast %address : i64 to i32
  cube.mbarrier_init %barrier count 2 arrivals 1
  cube.cluster_barrier
  %left = cube.tile %memory[%zero] skip %zero : !shared to !left
  %part = cube.tile %memory[%zero] skip %zero : !shared to !part
  %right = cube.tile %memory[%zero] skip %zero : !shared to !right
  %plane = cube.plane_pos
  %produces = arith.cmpi ult, %plane, %four : i32
  scf.if %produces {
    cube.role from 0 planes 4 registers 40
    cube.mbarrier_expect %barrier bytes %n
    cube.mbarrier_arrive %barrier
    cube.tensor_load %map[%n, %zero] to %left signal %barrier multicast %n : !left
  } else {
    cube.role from 4 planes 4 registers 256
    cube.mbarrier_wait %barrier phase %n
    %a:4 = cube.load_matrix %part : !part to !cube.fragment<left, 16 x 16 x bf16>
    %b:4 = cube.mma_async (%a#0, %a#1, %a#2, %a#3), %right : !right, (%n, %n, %n, %n) if %adds : !sums
    %c:4 = cube.mma_async %left : !left, %right : !right, (%b#0, %b#1, %b#2, %b#3) if %adds : !sums
    %d:4 = cube.mma_wait (%c#0, %c#1, %c#2, %c#3) pending 0 : !sums
    %e:4 = cube.mma bf16 (%a#0, %a#1, %a#2, %a#3, %n, %n, %d#0, %d#1, %d#2, %d#3) : i32, i32, i32, i32
    cube.store %e#0, %memory[%zero] align 4 : i32, !shared, i32
    cube.proxy_fence
    cube.role_barrier 2 from 4 planes 4
    cube.tensor_store %left to %map[%n, %zero] : !left
    cube.copy_wait pending 0
    cube.mbarrier_arrive %barrier in %n
  }
}
