// RUN: pirc opt %s --passes decompose,fold-constants,narrow-factors,use-integers --triple x86_64-linux-gnu | FileCheck %s --check-prefixes=CHECK,X86
// RUN: pirc opt %s --passes decompose,fold-constants,narrow-factors,use-integers --triple aarch64-linux-gnu | FileCheck %s --check-prefixes=CHECK,ARM
// RUN: pirc opt %s --passes decompose,fold-constants,narrow-factors,use-integers,pack-weights,fold-constants,mark-small-pairs --cpu x86-64-v3 | FileCheck %s --check-prefix=PAIRS
// RUN: pirc opt %s --passes decompose,fold-constants,narrow-factors,use-integers,fuse,round-in-floats --triple x86_64-linux-gnu | FileCheck %s --check-prefix=FUSED
pir 1
program(%x: float32[N, 2, 4], %rows: float32[N, 2]) {
  // Arm's levels are flipped where they are made, and its zero points move with them.
  // CHECK: prim.quantize(%x)
  // X86-NOT: prim.xor
  // X86: dense<uint8[2]>[10, 200]
  // ARM: prim.xor
  // ARM: dense<int8[2]>[-118, 72]
  // CHECK: prim.conv({{[^,]*}}, %w, {{.*}}accumulator = int32
  // X86: dense<int32[1, 2, 1]>[-60, 600]
  // ARM: dense<int32[1, 2, 1]>[708, 216]
  %q = prim.quantize(%x) {dtype = uint8}
  %wide = prim.cast(%q) {dtype = float32}
  %zeros = prim.constant() {value = dense<float32[2, 1]>[10.0, 200.0]}
  %left = pd_op.subtract(%wide, %zeros)
  %w = prim.constant() {value = dense<int8[2, 1, 3]>[1, 2, 3, -1, -1, -1], learned = true}
  %filter = prim.cast(%w) {dtype = float32}
  %a = prim.conv(%left, %filter) {strides = [1], dilations = [1], pads = [1], sizes = [4], groups = 2}

  // A zero point that is no level cannot pad.
  // CHECK: %b = prim.conv({{.*}}accumulator = float32
  %half = prim.constant() {value = dense<float32[]>[0.5]}
  %between = pd_op.subtract(%wide, %half)
  %b = prim.conv(%between, %filter) {strides = [1], dilations = [1], pads = [1], sizes = [4], groups = 2}

  // Signed levels after a relu fit either type, so they need no correction.
  // CHECK: prim.quantize(%positive)
  // CHECK-NOT: prim.xor
  // CHECK: prim.matmul({{.*}}accumulator = int32
  // CHECK-NEXT: %c = prim.cast(
  // PAIRS: prim.packed_matmul({{.*}}small_pairs = true
  %positive = pd_op.relu(%rows)
  %signed = prim.quantize(%positive) {dtype = int8}
  %row = prim.cast(%signed) {dtype = float32}
  %m = prim.constant() {value = dense<int8[2, 1]>[127, 127], learned = true}
  %matrix = prim.cast(%m) {dtype = float32}
  %c = prim.matmul(%row, %matrix)

  // Levels that the kernel only reads back stay floats.
  // FUSED: prim.matmul
  // FUSED-NOT: kernel.fused
  // FUSED-NOT: prim.quantize
  // FUSED: prim.rint
  %again = prim.quantize(%c) {dtype = int8}
  %d = prim.cast(%again) {dtype = float32}
  builtin.output(%a, %b, %d) {names = ["a", "b", "d"]}
}
