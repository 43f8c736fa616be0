// RUN: pirc opt %s --passes decompose,complete-control-flow,fuse | FileCheck %s
pir 1
program(%x: float32[N, 4], %row: float32[1, 4], %go: bool[]) {
  // The caller's buffer is never changed.
  // CHECK: %[[OWN:[^ ]*]] = kernel.fused(%x)
  // CHECK: %first = kernel.fused(%[[OWN]], %row)
  %first = prim.update_slice(%x, %row) {starts = [0, 0], steps = [1, 1]}

  // Nothing reads `first` again, so it is changed where it lies.
  // CHECK: %second = kernel.fused(%first, %row)
  %second = prim.update_slice(%first, %row) {starts = [0, 3], steps = [1, -1]}

  // The update reads the value that it changes, and so needs a copy.
  // CHECK: %[[APART:[^ ]*]] = kernel.fused(%second)
  // CHECK: %third = kernel.fused(%[[APART]], %second)
  %third = prim.update_slice(%second, %second) {starts = [0, 3], steps = [1, -1]}

  // A loop's value is updated in place, even after it has been read.
  // CHECK: pd_op.while(%go, %third, %{{[^ ]*}})
  // CHECK: %changed = kernel.fused(%table, %doubled)
  // CHECK-NOT: kernel.fused
  // CHECK: cf.yield(%go, %changed, %doubled)
  %last, %total = pd_op.while(%go, %third, %row) region
  block(%table: none, %before: none) {
    %sum = prim.reduce(%table) {axes = [0], by = "add"}
    %doubled = prim.add(%sum, %sum)
    %changed = prim.update_slice(%table, %doubled) {starts = [0, 0], steps = [1, 1]}
    cf.yield(%go, %changed, %doubled)
  }
  builtin.output(%last, %total) {names = ["last", "total"]}
}
