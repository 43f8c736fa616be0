// RUN: pirc opt %s --passes simplify,lower-conv-transpose | FileCheck %s
pir 1
symbol L input
require (L >= 1) for "an earlier layer"
program(%x: float32[1, 1, L], %w: float32[1, 1, 2]) {
  // The stated size is seen to be that of the phases, so nothing is cut off.
  // CHECK: prim.conv(
  // CHECK-NOT: prim.slice
  %y = prim.conv_transpose(%x, %w) {strides = [2], dilations = [1], pads = [0], sizes = [<2 * L>], groups = 1}
  builtin.output(%y) {names = ["y"]}
}
