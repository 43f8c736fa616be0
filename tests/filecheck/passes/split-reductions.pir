// RUN: pirc opt %s --passes split-reductions | FileCheck %s
pir 1
program(%x: float32[N, H, W, 8]) {
  // CHECK: %[[ROWS:.*]] = prim.reduce(%x) {axes = [2], by = "add"}
  // CHECK-NEXT: %strided = prim.reduce(%[[ROWS]]) {axes = [1], by = "add"}
  %strided = prim.reduce(%x) {axes = [1, 2], by = "add"}
  // CHECK-NEXT: %contiguous = prim.reduce(%x) {axes = [2, 3], by = "add"}
  %contiguous = prim.reduce(%x) {axes = [2, 3], by = "add"}
  builtin.output(%strided, %contiguous) {names = ["a", "b"]}
}
