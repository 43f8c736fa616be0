// RUN: pirc opt %s --passes decompose,scatter-counts | FileCheck %s
pir 1
program(%ids: int64[N, 13]) {
  // CHECK: prim.scatter({{.*}}) {axes = [1, 2], by = "add"} : int64[N, 1, 21504]
  %many = pd_op.one_hot(%ids) {num_classes = 21504}
  %votes = pd_op.sum(%many) {axis = [1]}
  // CHECK-NOT: prim.scatter
  // CHECK: prim.reduce({{.*}}) {axes = [1], by = "add"} : float32[N, 1, 10]
  %few = pd_op.one_hot(%ids) {num_classes = 10}
  %tally = pd_op.sum(%few) {axis = [1]}
  builtin.output(%votes, %tally) {names = ["a", "b"]}
}
