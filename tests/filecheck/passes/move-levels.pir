// RUN: pirc opt %s --passes decompose,fold-constants,narrow-factors,move-levels,dce | FileCheck %s
pir 1
program(%x: float32[N, 2, 4, 4], %q: int8[N, 2, 4, 4]) {
  %scale = prim.constant() {value = dense<float32[]>[0.25], learned = true}
  %gains = prim.constant() {value = dense<float32[2, 1, 1]>[3.0, 4.0], learned = true}
  %wide = prim.cast(%q) {dtype = float32}
  %floats = pd_op.multiply(%wide, %scale)

  // A pool reads levels, and the scale waits for the sums.
  // CHECK: %[[POOLED:[^ ]*]] = prim.window_reduce(%q)
  // CHECK-NEXT: %[[LEFT:[^ ]*]] = prim.cast(%[[POOLED]])
  // CHECK: prim.conv(%[[LEFT]],
  // CHECK: %a = prim.mul(
  %pooled = pd_op.pool2d(%floats) {kernel_size = [2, 2], strides = [2, 2], pooling_type = "max"}
  %w = prim.constant() {value = dense<int8[1, 2, 1, 1]>[1, 2], learned = true}
  %filter = prim.cast(%w) {dtype = float32}
  %a = pd_op.conv2d(%pooled, %filter)

  // Training could make these gains negative.
  // CHECK: prim.window_reduce(%gained)
  %gained = pd_op.multiply(%floats, %gains)
  %b = pd_op.pool2d(%gained) {kernel_size = [2, 2], strides = [2, 2], pooling_type = "max"}

  // A window that holds nothing gives the lowest float.
  // CHECK: prim.window_reduce(%floats)
  %c = pd_op.pool2d(%floats) {kernel_size = [2, 2], paddings = [2, 2], pooling_type = "max"}

  // Each part is quantised, and the first before it is enlarged.
  // CHECK: %[[SMALL:[^ ]*]] = prim.quantize({{.*}} : uint8[N, 2, 4, 4]
  // CHECK: prim.gather(%[[SMALL]],
  // CHECK: %d = prim.concat({{.*}} : uint8[N, 2, 8, 16]
  %first = prim.exp(%x)
  %large = pd_op.nearest_interp(%first) {scale = [2.0], align_corners = false}
  %second = pd_op.tile(%x) {repeat_times = [1, 1, 2, 2]}
  %joined = prim.concat(%large, %second) {axis = 3}
  %scaled = pd_op.multiply(%joined, %gains)
  %d = prim.quantize(%scaled) {dtype = uint8}
  builtin.output(%a, %b, %c, %d) {names = ["a", "b", "c", "d"]}
}
