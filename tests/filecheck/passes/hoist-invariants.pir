// RUN: pirc opt %s --passes complete-control-flow,hoist-invariants | FileCheck %s
pir 1
program(%x: float32[N, 4], %w: float32[4, 4], %other: float32[K, 4], %go: bool[], %i: int64[N, 1]) {
  // CHECK: %[[EARLY:[^ ]*]] = prim.matmul(%x, %w)
  // CHECK-NEXT: pd_op.while
  // CHECK-NOT: prim.matmul
  // CHECK: prim.add(%[[EARLY]], %state)
  // CHECK: prim.checked
  // CHECK: prim.exp
  // CHECK: cf.yield
  %a, %b = pd_op.while(%go, %x, %x) region
  block(%state: none, %same: none) {
    %product = prim.matmul(%same, %w)
    %sum = prim.add(%product, %state)
    %fits = prim.less(%i, %i)
    %index = prim.checked(%fits, %i)
    %picked = prim.gather(%x, %index) {axes = [0]}
    %power = prim.exp(%picked)
    %next = prim.mul(%sum, %power)
    cf.yield(%go, %next, %same)
  }

  // K need not be 4 unless the loop is entered.
  // CHECK-NOT: prim.matmul
  // CHECK: pd_op.while
  // CHECK: prim.matmul(%x, %other)
  %c = pd_op.while(%go, %x) region
  block(%total: none) {
    %term = prim.matmul(%x, %other)
    %more = prim.add(%term, %total)
    cf.yield(%go, %more)
  }
  builtin.output(%a, %b, %c) {names = ["a", "b", "c"]}
}
