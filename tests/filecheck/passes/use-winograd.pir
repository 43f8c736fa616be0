// RUN: pirc opt %s --passes decompose,pack-weights,fold-constants,use-winograd | FileCheck %s
pir 1
program(%x: float32[N, 16, H, W], %tiny: float32[N, 16, 1, 1], %given: float32[16, 16, 3, 3]) {
  %positions = prim.iota() {size = 2304}
  %numbers = prim.cast(%positions) {dtype = float32}
  %filter = prim.reshape(%numbers) {shape = [16, 16, 3, 3]}

  // So small a filter is transformed in each run. The guard's two planes are stored.
  // CHECK: prim.add({{.*}} : float32[1, 1, 6, 6, 16, 16]
  // CHECK: %[[PLANES:[^ ]*]] = prim.concat({{.*}} : float32[1, 38, 16, 16]
  // CHECK: %a = prim.winograd_conv(%{{.*}}, %{{.*}}, %[[PLANES]], %{{.*}}sparse = false
  %a = pd_op.conv2d(%x, %filter) {paddings = [1, 1]}
  // CHECK: %strided = prim.packed_conv
  %strided = pd_op.conv2d(%x, %filter) {paddings = [1, 1], strides = [2, 2]}
  // CHECK: %one_pixel = prim.packed_conv
  %one_pixel = pd_op.conv2d(%tiny, %filter) {paddings = [1, 1]}
  // CHECK: %variable = prim.packed_conv
  %variable = pd_op.conv2d(%x, %given) {paddings = [1, 1]}

  // A comparison, a rounding or a divisor needs whole numbers to stay exact.
  // CHECK: %counted = prim.packed_conv
  %counted = pd_op.conv2d(%x, %filter) {paddings = [1, 1]}
  %scaled = pd_op.scale(%counted) {scale = 0.5}
  %rounded = pd_op.floor(%scaled)
  // CHECK: %total = prim.packed_conv
  %total = pd_op.conv2d(%x, %filter) {paddings = [1, 1]}
  %share = pd_op.divide(%a, %total)

  // An activation's own comparison or division does not.
  %rectified = pd_op.relu(%x)
  // CHECK: %activated = prim.winograd_conv({{.*}}sparse = true
  %activated = pd_op.conv2d(%rectified, %filter) {paddings = [1, 1]}
  %leaky = pd_op.leaky_relu(%activated)
  %gate = pd_op.sigmoid(%leaky)
  builtin.output(%share, %strided, %one_pixel, %variable, %rounded, %gate)
      {names = ["a", "b", "c", "d", "e", "f"]}
}
