// RUN: pirc opt %s --passes decompose,fold-constants,resize-late | FileCheck %s
pir 1
program(%small: float32[N, 32, 4, 4], %large: float32[N, 2, 8, 8]) {
  %count = prim.iota() {size = 34}
  %reals = prim.cast(%count) {dtype = float32}
  %w = prim.reshape(%reals) {shape = [1, 34, 1, 1]}

  // CHECK: %[[FEW:[^ ]*]] = prim.conv(%small, {{.*}} : float32[N, 1, 4, 4]
  // CHECK: prim.conv(%large, {{.*}} : float32[N, 1, 8, 8]
  // CHECK: prim.gather(%[[FEW]],
  // CHECK-NOT: prim.concat
  %up = pd_op.bilinear_interp(%small) {out_h = 8, out_w = 8}
  %joined = prim.concat(%up, %large) {axis = 1}
  %y = pd_op.conv2d(%joined, %w)
  builtin.output(%y) {names = ["y"]}
}
