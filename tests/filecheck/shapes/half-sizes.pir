// bfloat16 rounds 301 to 300, so a size that has been one is no longer its formula.
// RUN: pirc shapes %s | FileCheck %s
// CHECK: back: int32 shape[1], data[NULL]
pir 1
program(%x: float32[N]) {
  %sizes = pd_op.shape(%x)
  %narrow = pd_op.cast(%sizes) {dtype = bfloat16}
  %back = pd_op.cast(%narrow) {dtype = int32}
  builtin.output(%back) {names = ["back"]}
}
