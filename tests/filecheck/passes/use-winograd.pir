// RUN: pirc opt %s --passes decompose,pack-weights,fold-constants,use-winograd | FileCheck %s
pir 1
program(%x: float32[N, 16, H, W], %tiny: float32[N, 16, 1, 1], %given: float32[16, 16, 3, 3]) {
  %positions = prim.iota() {size = 2304}
  %numbers = prim.cast(%positions) {dtype = float32}
  %filter = prim.reshape(%numbers) {shape = [16, 16, 3, 3]}

  // So small a filter is transformed in each run.
  // CHECK: prim.add({{.*}} : float32[1, 1, 6, 6, 16, 16]
  // CHECK: %[[POINTS:[^ ]*]] = prim.add({{.*}} : float32[1, 1, 6, 6, 16, 16]
  // CHECK-NEXT: %a = prim.winograd_conv(%{{.*}}, %[[POINTS]])
  %a = pd_op.conv2d(%x, %filter) {paddings = [1, 1]}
  // CHECK: %strided = prim.packed_conv
  %strided = pd_op.conv2d(%x, %filter) {paddings = [1, 1], strides = [2, 2]}
  // CHECK: %one_pixel = prim.packed_conv
  %one_pixel = pd_op.conv2d(%tiny, %filter) {paddings = [1, 1]}
  // CHECK: %variable = prim.packed_conv
  %variable = pd_op.conv2d(%x, %given) {paddings = [1, 1]}
  builtin.output(%a, %strided, %one_pixel, %variable) {names = ["a", "b", "c", "d"]}
}
