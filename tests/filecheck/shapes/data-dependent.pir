// RUN: pirc shapes %s | FileCheck %s
// RUN: pirc shapes %s --explain places | FileCheck %s --check-prefix=EXPLAIN
pir 1
program(%boxes: float32[N, 500, 4], %scores: float32[N, 2, 500]) {
  // CHECK-LABEL: outputs:
  // CHECK-NEXT: places: int64 shape[D0, 3]
  // CHECK-NEXT: kept: float32 shape[[[KEPT:D[0-9]]], 6]
  // CHECK-LABEL: rules:
  // CHECK-NEXT: D0 <= 1000 * N
  // CHECK-NEXT: [[KEPT]] <= 100 * N
  // CHECK-EMPTY:
  // CHECK: D0: data
  // EXPLAIN: D0 axis 0 of places, by line {{.*}} (pd_op.nonzero); only the run can tell it

  %places = pd_op.nonzero(%scores)
  %kept = pd_op.multiclass_nms3(%boxes, %scores)
      {score_threshold = 0.5, nms_top_k = 400, keep_top_k = 100}
  builtin.output(%places, %kept) {names = ["places", "kept"]}
}
