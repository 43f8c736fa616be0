// RUN: pirc opt %s --passes decompose,lower-conv-transpose,pack-weights,assign-layouts \
// RUN:   | FileCheck %s --implicit-check-not=prim.conv
pir 1
program(%x: float32[N, 3, H, W]) {
  %stem = builtin.parameter() {name = "stem"} : float32[24, 3, 3, 3]
  %taps = builtin.parameter() {name = "taps"} : float32[24, 1, 3, 3]
  %spread = builtin.parameter() {name = "spread"} : float32[24, 8, 2, 2]

  // A picture is read where it lies, and activations have their channels last from there on.
  // CHECK: %a = prim.packed_conv(%x, {{.*}} : float32[N, 24, H, W] layout[0, 2, 3, 1]
  // CHECK: %b = prim.depthwise_conv(%a, {{.*}} : float32[N, 24, H, W] layout[0, 2, 3, 1]
  %a = pd_op.conv2d(%x, %stem) {paddings = [1, 1]}
  %b = pd_op.depthwise_conv2d(%a, %taps) {paddings = [1, 1], groups = 24}

  // CHECK: prim.packed_conv(%b,
  %c = pd_op.conv2d_transpose(%b, %spread) {strides = [2, 2]}

  // Outputs are row-major.
  // CHECK: %[[OUT:[^ ]*]] = {{.*}} : float32[N, 8, 2 * H, 2 * W] loc
  // CHECK-NEXT: builtin.output(%[[OUT]])
  builtin.output(%c) {names = ["y"]}
}
