// RUN: pirc opt %s --passes decompose,widen-late | FileCheck %s
pir 1
program(%x: float32[N, 4, H, W], %top: float32[N, 16, 8, 8], %y: float32[N, 16, A, B]) {
  %wide = builtin.parameter() {name = "wide"} : float32[16, 4, 1, 1]
  %narrow = builtin.parameter() {name = "narrow"} : float32[4, 16, 1, 1]

  // CHECK: %[[SUM:.*]] = prim.reduce(%x)
  // CHECK-NEXT: %early = prim.conv(%[[SUM]], %wide)
  // CHECK: %[[LARGE:[^ ]*]] = prim.broadcast(%x) {shape = [<N>, 4, 8, 8]}
  // CHECK-NEXT: prim.conv(%[[LARGE]], %wide)
  %a = pd_op.conv2d(%x, %wide)
  %early = prim.reduce(%a) {axes = [2, 3], by = "add"}
  %b = pd_op.relu(%a)
  %joined = pd_op.add(%b, %top)

  // CHECK: %c = prim.conv(%y, %narrow)
  // CHECK-NEXT: %late = prim.reduce(%c)
  %c = pd_op.conv2d(%y, %narrow)
  %late = prim.reduce(%c) {axes = [2, 3], by = "add"}
  builtin.output(%early, %joined, %late) {names = ["a", "b", "c"]}
}
