// RUN: pirc shapes %s | FileCheck %s
pir 1
program(%x: float32[N, 4], %flag: bool[]) {
  // A size in which the branches differ is one of theirs, and contents that agree survive.
  // CHECK-LABEL: outputs:
  // CHECK-NEXT: same: float32 shape[N, 4]
  // CHECK-NEXT: either: float32 shape[D0, 4]
  // CHECK-NEXT: sizes: int32 shape[2], data[N, 4]
  // CHECK-NEXT: taken: float32 shape[4, N]

  // What only a branch needs, such as an even N, is no rule on the inputs.
  // CHECK-LABEL: rules:
  // CHECK-NEXT: D0 == N or D0 == 2 * N
  // CHECK-EMPTY:
  // CHECK: D0: data
  %same, %either, %sizes = pd_op.if(%flag) region block() {
    %halves = pd_op.split(%x) {num = 2}
    %own = pd_op.shape(%x)
    cf.yield(%x, %x, %own)
  } region block() {
    %twice = builtin.combine(%x, %x)
    %joined = pd_op.concat(%twice)
    %own = pd_op.shape(%x)
    cf.yield(%x, %joined, %own)
  }

  %no = pd_op.full() {shape = [], value = 0, dtype = bool}
  %taken = pd_op.if(%no) region block() {
    cf.yield(%x)
  } region block() {
    %turned = pd_op.transpose(%x) {perm = [1, 0]}
    cf.yield(%turned)
  }
  builtin.output(%same, %either, %sizes, %taken) {names = ["same", "either", "sizes", "taken"]}
}
