// RUN: pirc shapes %s | FileCheck %s
// RUN: pirc shapes %s --assume 'H %% 32 == 0' | FileCheck %s --check-prefix=MULTIPLE
// RUN: pirc shapes %s --explain y | FileCheck %s --check-prefix=EXPLAIN
pir 1
program(%x: float32[1, 1, H, 1]) {
  %w = builtin.parameter() {name = "w"} : float32[1, 1, 3, 3]
  %a = pd_op.conv2d(%x, %w) {strides = [2, 2], paddings = [1, 1]}
  %b = pd_op.conv2d(%a, %w) {strides = [2, 2], paddings = [1, 1]}
  %c = pd_op.conv2d(%b, %w) {strides = [2, 2], paddings = [1, 1]}
  %d = pd_op.conv2d(%c, %w) {strides = [2, 2], paddings = [1, 1]}
  %e = pd_op.conv2d(%d, %w) {strides = [2, 2], paddings = [1, 1]}
  %f = pd_op.relu(%e)
  builtin.output(%f) {names = ["y"]}
}
// CHECK: y = f: float32 shape[1, 1, (H + 31) // 32, 1], data[NULL]
// CHECK: rules:
// CHECK-NEXT: H >= 1  # line 7 (pd_op.conv2d)
// MULTIPLE: y = f: float32 shape[1, 1, H // 32, 1], data[NULL]

// EXPLAIN: axis 1 is 1 for every input
// EXPLAIN: axis 2 is (H + 31) // 32:
// EXPLAIN-NEXT: H              axis 2 of the input x
// EXPLAIN-NEXT: (H + 1) // 2   axis 2 of a, by line 7 (pd_op.conv2d), from H
// EXPLAIN-NEXT: (H + 3) // 4   axis 2 of b
// EXPLAIN-NEXT: (H + 7) // 8   axis 2 of c
// EXPLAIN-NEXT: (H + 15) // 16 axis 2 of d
// EXPLAIN-NEXT: (H + 31) // 32 axis 2 of e, by line 11 (pd_op.conv2d), from (H + 15) // 16
// EXPLAIN-EMPTY:
// EXPLAIN: rules on these sizes:
// EXPLAIN-NEXT: H >= 1
