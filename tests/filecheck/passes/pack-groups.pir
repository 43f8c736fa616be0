// RUN: pirc opt %s --passes decompose,pack-groups | FileCheck %s
pir 1
program(%x: float32[M, 40], %ids: int64[T, 1], %codes: int8[20, 2, 32], %scales: float16[20, 2]) {
  // The matmul and the gather of a tied matrix read the same panels.
  // CHECK: %[[CODES:.*]] = prim.copy({{.*}} : int8[2, 2, 8, 16, 4]
  // CHECK: %[[SCALES:.*]] = prim.copy({{.*}} : float16[2, 2, 16]
  // CHECK: %y = prim.grouped_matmul(%x, %[[CODES]], %[[SCALES]]) {channels = 20, depth = 40}
  // CHECK: prim.gather(%[[CODES]], {{.*}}) {axes = [0, 3]}
  // CHECK: prim.gather(%[[SCALES]], {{.*}}) {axes = [0, 2]}
  // CHECK: %rows = prim.dequantize_groups({{.*}} : float32[T, 40]
  %tied = prim.dequantize_groups(%codes, %scales) {depth = 40}
  %columns = pd_op.transpose(%tied) {perm = [1, 0]}
  %y = prim.matmul(%x, %columns)
  %rows = prim.gather(%tied, %ids) {axes = [0]}

  // A table alone is not packed, and another use keeps the whole matrix.
  // CHECK: %table = prim.dequantize_groups(%codes, %scales)
  // CHECK: prim.gather(%codes, {{.*}}) {axes = [0]}
  // CHECK: %entries = prim.dequantize_groups({{.*}} : float32[T, 64]
  // CHECK: %other = prim.abs(%table)
  %table = prim.dequantize_groups(%codes, %scales) {depth = 64}
  %entries = prim.gather(%table, %ids) {axes = [0]}
  %other = prim.abs(%table)
  builtin.output(%y, %rows, %entries, %other) {names = ["y", "rows", "entries", "other"]}
}
