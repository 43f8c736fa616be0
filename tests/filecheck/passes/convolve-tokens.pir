// RUN: pirc opt %s --passes decompose,fold-constants,convolve-tokens,sum-products | FileCheck %s
pir 1
program(%x: float32[N, H, W, 1], %z: float32[N, 8], %v: float32[8, 1]) {
  %up = prim.constant() {value = dense<float32[1, 2]>[1.0, 2.0]}
  %taps = prim.constant() {value = dense<float32[2, 1, 1, 1]>[3.0, 4.0]}
  %down = prim.constant() {value = dense<float32[2, 1]>[5.0, 6.0]}

  // CHECK-NOT: = prim.matmul
  // CHECK: prim.conv({{.*}} : float32[N, 2, H, W]
  // CHECK: prim.conv({{.*}}groups = 2
  // CHECK-NOT: prim.transpose
  // CHECK: prim.erf({{.*}} : float32[N, 2, H, W]
  // CHECK: prim.conv({{.*}} : float32[N, 1, H, W]
  %wide = prim.matmul(%x, %up)
  %image = prim.transpose(%wide) {order = [0, 3, 1, 2]}
  %mixed = pd_op.conv2d(%image, %taps) {groups = 2}
  %tokens = prim.transpose(%mixed) {order = [0, 2, 3, 1]}
  %active = pd_op.gelu(%tokens)
  %y = prim.matmul(%active, %down)

  // CHECK-NOT: = prim.matmul
  // CHECK: %score = prim.reduce
  %bent = prim.tanh(%z)
  %score = prim.matmul(%bent, %v)
  builtin.output(%y, %score) {names = ["y", "score"]}
}
