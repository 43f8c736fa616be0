// RUN: pirc opt %s --passes assign-layouts,fuse | FileCheck %s
pir 1
program(%x: float32[N, 2, 3, 16]) {
  // The pieces are copied a vector at a time, and the reduction reads whole rows.
  // CHECK: kernel.fused(%x)
  // CHECK: prim.copy
  // CHECK: %sums = kernel.fused(%rows)
  %pieces = prim.transpose(%x) {order = [0, 2, 1, 3]}
  %rows = prim.reshape(%pieces) {shape = [<N>, 3, 32]}
  %sums = prim.reduce(%rows) {axes = [2], by = "add"}
  builtin.output(%sums) {names = ["sums"]}
}
