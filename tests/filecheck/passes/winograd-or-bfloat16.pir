// Winograd's algorithm must beat the direct convolution in bfloat16, on the CPU that gains the least.
// DEFINE: %{opt} = pirc opt %s --precision bf16 --passes \
// DEFINE:   pack-weights,fold-constants,use-winograd,assign-layouts,round-factors
// RUN: %{opt} | FileCheck %s -DSMALL=winograd_conv
// RUN: %{opt} --cpu sapphirerapids | FileCheck %s -DSMALL=winograd_conv
// RUN: %{opt} --cpu znver4 | FileCheck %s -DSMALL=packed_conv
// RUN: %{opt} --triple aarch64-linux-gnu --cpu neoverse-v1 | FileCheck %s -DSMALL=packed_conv
pir 1
program(%image: float32[1, 40, 64, 64], %patch: float32[1, 40, 20, 20]) {
  %counts = prim.iota() {size = 14400}
  %reals = prim.cast(%counts) {dtype = float32}
  %one = prim.constant() {value = dense<float32[1]>[0.001], learned = true}
  %ones = prim.broadcast(%one) {shape = [14400]}
  %all = prim.mul(%reals, %ones)
  %w = prim.reshape(%all) {shape = [40, 40, 3, 3]}
  // CHECK: %large = prim.winograd_conv(
  // CHECK: %small = prim.[[SMALL]](
  %large = prim.conv(%image, %w) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 1}
  %small = prim.conv(%patch, %w) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [20, 20], groups = 1}
  builtin.output(%large, %small) {names = ["large", "small"]}
}
