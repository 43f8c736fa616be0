// RUN: pirc opt %s --passes decompose,pack-weights,assign-layouts,fuse,chain-kernels | FileCheck %s
pir 1
program(%x: float32[N, 16, H, W], %taps: float32[16, 1, 3, 3], %mix: float32[16, 16, 1, 1]) {
  // CHECK: %b = kernel.fused
  // CHECK-NEXT: %[[STAGE:[^ ]*]] = kernel.fused
  // CHECK-NEXT: prim.depthwise_conv
  // CHECK: kernel.fused(%[[STAGE]],
  // CHECK-NEXT: prim.packed_conv
  %a = pd_op.depthwise_conv2d(%x, %taps) {paddings = [1, 1], groups = 16}
  %b = pd_op.conv2d(%a, %mix)

  // A value with two users must be stored.
  // CHECK: %c = kernel.fused
  // CHECK-NEXT: prim.depthwise_conv
  // CHECK: %d = kernel.fused(%c,
  // CHECK-NEXT: prim.packed_conv
  %c = pd_op.depthwise_conv2d(%b, %taps) {paddings = [1, 1], groups = 16}
  %d = pd_op.conv2d(%c, %mix)
  %e = pd_op.depthwise_conv2d(%d, %taps) {paddings = [1, 1], groups = 16}
  builtin.output(%b, %c, %d, %e) {names = ["b", "c", "d", "e"]}
}
