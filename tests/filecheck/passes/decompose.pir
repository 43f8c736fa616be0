// RUN: pirc opt %s --passes decompose | FileCheck %s --implicit-check-not=builtin.combine
pir 1
program(%x: float32[N, 4], %b: float32[4]) {
  // Broadcasts become explicit, and the primitives keep the user's name and location.
  // CHECK: %[[SPREAD:.*]] = prim.broadcast(%b) {shape = [<N>, 4]}
  // CHECK: %sum = prim.add(%x, %[[SPREAD]]) : float32[N, 4] loc("op 7", "elementwise_add")
  %sum = pd_op.add(%x, %b) loc("op 7", "elementwise_add")

  // Lists dissolve.
  // CHECK: %left = prim.slice(%sum) {axis = 1, size = 2, start = 0, step = 1}
  // CHECK: %right = prim.slice(%sum) {axis = 1, size = 2, start = 2, step = 1}
  // CHECK: %total = prim.add(%right, %left)
  %halves = pd_op.split(%sum) {num = 2, axis = 1}
  %left, %right = builtin.split(%halves)
  %terms = builtin.combine(%right, %left)
  %total = pd_op.add_n(%terms)

  // Arithmetic on sizes leaves no op behind.
  // CHECK-NEXT: %y = prim.reshape(%total) {shape = [<2 * N>]}
  // CHECK-NEXT: builtin.output(%y)
  %sizes = pd_op.shape(%x)
  %rows = pd_op.slice(%sizes) {axes = [0], starts = [0], ends = [1]}
  %target = pd_op.add(%rows, %rows)
  %y = pd_op.reshape(%total, %target)
  builtin.output(%y) {names = ["y"]}
}
