// RUN: pirc opt %s --passes decompose,select-early | FileCheck %s
pir 1
program(%x: float32[N, 64, 8], %w: float32[8, 8], %rows: int64[1, 3, 1]) {
  // CHECK: %[[TOKEN:[^ ]*]] = prim.slice(%x)
  // CHECK-NEXT: prim.matmul(%[[TOKEN]], %w) : float32[N, 1, 8]
  // CHECK: %first = {{.*}} : float32[N, 1, 8]
  %a = prim.matmul(%x, %w)
  %b = pd_op.softmax(%a)
  %first = prim.slice(%b) {axis = 1, start = 0, size = 1, step = 1}

  // CHECK: %[[ROWS:[^ ]*]] = prim.gather(%x, %rows)
  // CHECK-NEXT: %picked = prim.matmul(%[[ROWS]], %w)
  %c = prim.matmul(%x, %w)
  %picked = prim.gather(%c, %rows) {axes = [1]}

  // The sum needs every token.
  // CHECK: %d = prim.matmul(%x, %w)
  %d = prim.matmul(%x, %w)
  %e = pd_op.softmax(%d) {axis = 1}
  %share = prim.slice(%e) {axis = 1, start = 0, size = 1, step = 1}

  // CHECK: %most = prim.slice(%f)
  %f = prim.matmul(%x, %w)
  %most = prim.slice(%f) {axis = 1, start = 1, size = 63, step = 1}
  builtin.output(%first, %picked, %share, %most) {names = ["a", "b", "c", "d"]}
}
