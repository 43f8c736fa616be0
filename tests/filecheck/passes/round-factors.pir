// RUN: pirc opt %s --precision bf16 --passes \
// RUN:   pack-weights,cse,fold-constants,assign-layouts,round-factors,assign-layouts > %t.pir
// RUN: FileCheck %s < %t.pir
// RUN: pirc opt %t.pir --passes infer-shapes,assign-layouts | diff - %t.pir
pir 1
program(%x: float32[N, 33], %few: float32[4, 33], %picture: float32[N, 3, 64, 64],
        %image: float32[N, 32, 64, 64], %keys: float32[33, 40], %open: float32[33, M],
        %columns: float32[33, N]) {
  %one = prim.constant() {value = dense<float32[1]>[1.5], learned = true}
  %counts = prim.iota() {size = 1320}
  %reals = prim.cast(%counts) {dtype = float32}
  %ones = prim.broadcast(%one) {shape = [1320]}
  %all = prim.mul(%reals, %ones)
  %w = prim.reshape(%all) {shape = [33, 40]}

  // The odd depth is padded, and a matrix that two layers share is rounded once.
  // CHECK-DAG: %[[W:[^ ]*]] = prim.constant() {{.*}}dense<bfloat16[3, 17, 32]>
  // CHECK: %layer = prim.packed_matmul(%x, %[[W]]) {{.*}}interleave = 2, rounds_left = true
  // CHECK: %again = prim.packed_matmul({{.*}}, %[[W]]) {{.*}}rounds_left = true
  %layer = prim.matmul(%x, %w)
  %first = prim.slice(%layer) {axis = 1, start = 0, size = 33, step = 1}
  %again = prim.matmul(%first, %w)

  // Too little work.
  // CHECK: %tiny = prim.packed_matmul({{.*}}) {channels = 40}
  %tiny = prim.matmul(%few, %w)

  // A count is needed exactly. What follows a rounded layer is not exact anyway.
  // CHECK: %count = prim.packed_matmul({{.*}}) {channels = 40}
  // CHECK: %logits = prim.packed_matmul({{.*}}rounds_left = true
  %whole = prim.floor(%x)
  %count = prim.matmul(%whole, %w)
  %index = prim.cast(%count) {dtype = int64}
  %hidden = prim.tanh(%first)
  %logits = prim.matmul(%hidden, %w)
  %rank = prim.cast(%logits) {dtype = int64}

  // A right factor from the run needs many rows and known sizes, and a left one must lie in rows.
  // CHECK: %scores = prim.packed_matmul({{.*}}rounds_left = true
  // CHECK: %unknown = prim.packed_matmul({{.*}}) {channels = <M>}
  // CHECK: %across = prim.packed_matmul({{.*}}) {channels = 40}
  %scores = prim.matmul(%x, %keys)
  %unknown = prim.matmul(%x, %open)
  %turned = prim.transpose(%columns) {order = [1, 0]}
  %across = prim.matmul(%turned, %w)

  // CHECK: %stem = prim.packed_conv
  // CHECK-NOT: rounds_left
  // CHECK: %pointwise = prim.packed_conv({{.*}}rounds_left = true
  // CHECK: %depthwise = prim.depthwise_conv(
  // CHECK-NOT: bfloat16
  %taps = prim.slice(%all) {axis = 0, start = 0, size = 1200, step = 1}
  %large = prim.reshape(%taps) {shape = [16, 3, 5, 5]}
  %stem = prim.conv(%picture, %large) {strides = [1, 1], dilations = [1, 1], pads = [2, 2], sizes = [64, 64], groups = 1}
  %square = prim.slice(%all) {axis = 0, start = 0, size = 1024, step = 1}
  %filter = prim.reshape(%square) {shape = [32, 32, 1, 1]}
  %pointwise = prim.conv(%image, %filter) {strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [64, 64], groups = 1}
  %nine = prim.slice(%all) {axis = 0, start = 0, size = 288, step = 1}
  %planes = prim.reshape(%nine) {shape = [32, 1, 3, 3]}
  %depthwise = prim.conv(%image, %planes) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 32}

  // Narrow groups would spend their time packing each tap.
  // CHECK: %grouped = prim.packed_conv
  // CHECK-NOT: rounds_left
  %some = prim.slice(%all) {axis = 0, start = 0, size = 1152, step = 1}
  %narrow = prim.reshape(%some) {shape = [16, 8, 3, 3]}
  %grouped = prim.conv(%image, %narrow) {strides = [1, 1], dilations = [1, 1], pads = [1, 1], sizes = [64, 64], groups = 4}

  builtin.output(%again, %tiny, %index, %rank, %scores, %unknown, %across, %stem, %pointwise, %depthwise, %grouped) {names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"]}
}
