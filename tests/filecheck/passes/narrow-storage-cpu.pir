// RUN: pirc opt %s --precision bf16 --passes pack-weights,cse,fold-constants,assign-layouts,\
// RUN:round-factors,assign-layouts,fuse,chain-kernels,narrow-storage | FileCheck %s
pir 1
program(%x: float32[1, 32, 64, 64]) {
  %one = prim.constant() {value = dense<float32[1]>[0.001], learned = true}
  %counts = prim.iota() {size = 1024}
  %reals = prim.cast(%counts) {dtype = float32}
  %ones = prim.broadcast(%one) {shape = [1024]}
  %all = prim.mul(%reals, %ones)
  %w = prim.reshape(%all) {shape = [32, 32, 1, 1]}
  %nine = prim.slice(%all) {axis = 0, start = 0, size = 288, step = 1}
  %planes = prim.reshape(%nine) {shape = [32, 1, 3, 3]}
  %few = prim.reshape(%nine) {shape = [1, 32, 3, 3]}

  // A large tensor between kernels is narrow, and one within a chain is not.
  // CHECK: %large = kernel.fused({{.*}}) : bfloat16[1, 32, 64, 64]
  // CHECK: %chained = kernel.fused(%large, {{.*}}) : bfloat16[1, 32, 64, 64]
  // CHECK: kernel.fused({{.*}}) : float32[1, 32, 64, 64]
  // CHECK: prim.depthwise_conv({{.*}}accumulator = float32
  // CHECK: kernel.fused({{.*}}) : bfloat16[1, 32, 64, 64]
  // CHECK: prim.packed_conv({{.*}}rounds_left = true
  %large = prim.conv(%x, %w) {strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [64, 64], groups = 1}
  %inner = prim.conv(%large, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 32}
  %chained = prim.conv(%inner, %w) {strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [64, 64], groups = 1}

  // This one stays in cache. The factor before it has been rounded already.
  // CHECK: %small = kernel.fused(%chained, {{.*}}) : float32[1, 32, 32, 32]
  // CHECK-NEXT: prim.packed_conv({{.*}}pads = [0, 0], sizes
  %small = prim.conv(%chained, %w) {strides = [2, 2], dilations = [1, 1], pads = [0, 0], sizes = [32, 32], groups = 1}
  %y = prim.conv(%small, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [32, 32], groups = 32}

  // A dense layer that stays in float32 gets its input so.
  // CHECK: %wide = kernel.fused({{.*}}) : float32[1, 32, 64, 64]
  %wide = prim.conv(%chained, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 32}
  %z = prim.conv(%wide, %few) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 1}
  builtin.output(%y, %z) {names = ["y", "z"]}
}
