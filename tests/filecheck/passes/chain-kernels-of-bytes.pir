// RUN: pirc opt %s --passes decompose,pack-weights,assign-layouts,fuse,chain-kernels | FileCheck %s
// As `pirc quantize` writes them, the sizes are formulas in attributes, and have rules.
pir 1
require (H >= 1)
require (W >= 1)
program(%x: uint8[N, 16, H, W], %taps: int8[16, 1, 3, 3], %mix: int8[16, 16, 1, 1]) {
  // CHECK: kernel.fused({{.*}}) : float32[
  // CHECK-NEXT: %[[STAGE:[^ ]*]] = kernel.fused{{.*}} : uint8[
  // CHECK-NEXT: prim.depthwise_conv
  // CHECK: kernel.fused(%[[STAGE]],
  // CHECK-NEXT: prim.packed_conv
  %sums = prim.conv(%x, %taps) {accumulator = int32, groups = 16, strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [<H>, <W>]}
  %wide = prim.cast(%sums) {dtype = float32}
  %levels = prim.quantize(%wide) {dtype = uint8}
  %mixed = prim.conv(%levels, %mix) {accumulator = int32, groups = 1, strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [<H>, <W>]}
  %y = prim.cast(%mixed) {dtype = float32}
  builtin.output(%y) {names = ["y"]}
}
