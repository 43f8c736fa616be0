// However many columns constant weights have, no kernel is left to pack them.
// RUN: pirc opt %s --passes fold-constants,pack-weights,fold-constants,dce \
// RUN:   | FileCheck %s --implicit-check-not=prim.gather
pir 1
program(%x: float32[N, 1]) {
  // CHECK: %[[PANELS:[^ ]*]] = prim.constant() {value = dense<float32[1251, 1, 16]>
  // CHECK-NEXT: %y = prim.packed_matmul(%x, %[[PANELS]])
  %one = prim.constant() {value = dense<float32[]>[1]}
  %ones = prim.broadcast(%one) {shape = [1, 10001]}
  %half = prim.exp(%ones)
  %columns = prim.concat(%half, %half) {axis = 1}
  %y = prim.matmul(%x, %columns)
  builtin.output(%y) {names = ["y"]}
}
