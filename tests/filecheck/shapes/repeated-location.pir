// A line that was copied with its location is still an op of its own.
// RUN: pirc shapes %s | FileCheck %s
// CHECK: a: int64 shape[D0, 1]
// CHECK-NEXT: b: int64 shape[D1, 1]
pir 1
program(%x: float32[N], %y: float32[N]) {
  %a = pd_op.nonzero(%x) loc("op 7", "nonzero")
  %b = pd_op.nonzero(%y) loc("op 7", "nonzero")
  builtin.output(%a, %b) {names = ["a", "b"]}
}
