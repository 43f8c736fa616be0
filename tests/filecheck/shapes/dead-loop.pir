// A loop in a branch that is never taken has no shapes to show.
// RUN: pirc shapes %s | FileCheck %s --implicit-check-not='?'
// CHECK: y: float32 shape[N]
pir 1
program(%x: float32[N], %flag: bool[]) {
  %no = pd_op.full() {shape = [], value = 0, dtype = bool}
  %y = pd_op.if(%no) region block() {
    %last = pd_op.while(%flag, %x) region block(%each: float32[?]) {
      cf.yield(%flag, %each)
    }
    cf.yield(%last)
  } region block() {
    cf.yield(%x)
  }
  builtin.output(%y) {names = ["y"]}
}
