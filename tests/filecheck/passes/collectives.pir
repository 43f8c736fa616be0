// RUN: pirc opt %s --passes decompose,drop-replicated,widen-collectives,cse,dce,schedule-collectives \
// RUN:   | FileCheck %s
pir 1
// CHECK: require (N % 2 == 0)
program(%x: float32[N, 4], %h: float16[8]) {
  // Equal and unused collectives stay. The second has the size of the first, which is number 0.
  // CHECK: %a = prim.all_reduce(%x) {model_parallel = false, reduction = "sum", ring = 0}
  // CHECK-NEXT: %b = prim.all_reduce(%x) {{.*}}size_source = 0} : float32[N, 4]
  %same = pd_op.c_identity(%x)
  %a = pd_op.all_reduce(%same)
  %b = pd_op.all_reduce(%same)

  // An op on its own stream is joined only before its result is read.
  // CHECK-NEXT: %c = prim.all_gather(%x) {own_stream = true{{.*}} : float32[3 * N, 4]
  // CHECK-NEXT: %d = prim.reduce_scatter(%x) {{.*}}ring = 1} : float32[N // 2, 4]
  // CHECK-NEXT: %e = prim.exp(%x)
  // CHECK-NEXT: prim.join(%x, %c) {ring = 0}
  // CHECK-NEXT: %f = prim.exp(%c)
  %c = pd_op.all_gather(%x) {nranks = 3, use_calc_stream = false}
  %d = pd_op.reduce_scatter(%x) {nranks = 2, ring_id = 1}
  %e = prim.exp(%x)
  %f = prim.exp(%c)

  // CHECK-NEXT: prim.cast(%h) {{.*}} : float32[8]
  // CHECK-NEXT: prim.all_reduce({{.*}}size_source = -2} : float32[8]
  // CHECK-NEXT: %g = prim.cast({{.*}} : float16[8]
  %g = pd_op.all_reduce(%h)

  // CHECK-NEXT: prim.send(%e) {own_stream = true, peer = 1, ring = 2}
  // CHECK-NEXT: prim.join(%e) {ring = 2}
  // CHECK-NEXT: builtin.output(
  pd_op.send_v2(%e) {peer = 1, ring_id = 2, use_calc_stream = false}
  builtin.output(%f, %g) {names = ["f", "g"]}
}
