// RUN: pirc opt %s --passes drop-unread | FileCheck %s
// The second loop value feeds only itself, and the third is read by the first's next value.
pir 1
program(%go: bool[], %x: float32[N]) {
  // CHECK: %[[FIRST:.*]] = prim.unread() {dtype = float32, shape = [<N>]}
  // CHECK: pd_op.while(%go, %x, %[[FIRST]], %x)
  %a, %b, %c = pd_op.while(%go, %x, %x, %x) region block(%p: float32[N], %q: float32[N], %r: float32[N]) {
    %sum = prim.add(%p, %r)
    // CHECK-NOT: prim.exp
    %dead = prim.exp(%q)
    %kept = prim.abs(%r)
    // CHECK: %[[NEXT:.*]] = prim.unread()
    // CHECK: cf.yield(%go, %sum, %[[NEXT]], %kept)
    cf.yield(%go, %sum, %dead, %kept)
  }
  builtin.output(%a) {names = ["y"]}
}
