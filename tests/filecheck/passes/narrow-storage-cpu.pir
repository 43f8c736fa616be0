// RUN: pirc opt %s --precision bf16 --passes pack-weights,cse,fold-constants,assign-layouts,\
// RUN:round-factors,assign-layouts,fuse,chain-kernels > %t.pir
// RUN: pirc opt %t.pir --precision bf16 --passes narrow-storage \
// RUN:   | FileCheck %s -DROUNDED=float32
// RUN: pirc opt %t.pir --precision bf16 --cpu znver4 --passes narrow-storage \
// RUN:   | FileCheck %s -DROUNDED=bfloat16
pir 1
program(%x: float32[1, 32, 160, 160]) {
  %one = prim.constant() {value = dense<float32[1]>[0.001], learned = true}
  %counts = prim.iota() {size = 1024}
  %reals = prim.cast(%counts) {dtype = float32}
  %ones = prim.broadcast(%one) {shape = [1024]}
  %all = prim.mul(%reals, %ones)
  %w = prim.reshape(%all) {shape = [32, 32, 1, 1]}
  %nine = prim.slice(%all) {axis = 0, start = 0, size = 288, step = 1}
  %planes = prim.reshape(%nine) {shape = [32, 1, 3, 3]}
  %few = prim.reshape(%nine) {shape = [8, 4, 3, 3]}

  // A large tensor between kernels is narrow. One within a chain is only if its reader rounds it.
  // CHECK: %large = kernel.fused({{.*}}) : bfloat16[1, 32, 160, 160]
  // CHECK: %chained = kernel.fused(%large, {{.*}}) : bfloat16[1, 32, 160, 160]
  // CHECK-NEXT: kernel.fused({{.*}}) : [[ROUNDED]][1, 32, 160, 160]
  // CHECK-NEXT: prim.depthwise_conv({{.*}}accumulator = float32
  // CHECK: kernel.fused({{.*}}) : bfloat16[1, 32, 160, 160]
  %large = prim.conv(%x, %w) {strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [160, 160], groups = 1}
  %inner = prim.conv(%large, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [160, 160], groups = 32}
  %chained = prim.conv(%inner, %w) {strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [160, 160], groups = 1}

  // The same goes for those that stay in cache. A factor that is stored narrow is not rounded again.
  // CHECK: %small = kernel.fused(%chained, {{.*}}) : [[ROUNDED]][1, 32, 40, 40]
  // CHECK-NEXT: prim.packed_conv({{.*}}pads = [0, 0], sizes
  // CHECK: %smaller = kernel.fused(%small, {{.*}}) : float32[1, 32, 20, 20]
  %small = prim.conv(%chained, %w) {strides = [4, 4], dilations = [1, 1], pads = [0, 0], sizes = [40, 40], groups = 1}
  %smaller = prim.conv(%small, %w) {strides = [2, 2], dilations = [1, 1], pads = [0, 0], sizes = [20, 20], groups = 1}
  %y = prim.conv(%smaller, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [20, 20], groups = 32}

  // A dense layer that stays in float32 gets its input so.
  // CHECK: %wide = kernel.fused({{.*}}) : float32[1, 32, 160, 160]
  %wide = prim.conv(%chained, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [160, 160], groups = 32}
  %z = prim.conv(%wide, %few) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [160, 160], groups = 8}
  builtin.output(%y, %z) {names = ["y", "z"]}
}
