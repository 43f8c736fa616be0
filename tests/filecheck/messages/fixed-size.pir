// A size that fails deep in the network is explained by the rules on the input.
// RUN: exits 1 pirc shapes %s --shape 'x=[7,4]' | FileCheck %s
// RUN: exits 1 pirc compile %s -o %t.o --shape 'x=[7,4]' | FileCheck %s
// CHECK: (pd_op.split): axis 0 of [7, 4] does not split into 2 equal parts
// CHECK-NEXT: As saved, the model takes x=[N, 4] where
// CHECK-NEXT: N % 2 == 0
// CHECK-NEXT: but was given --shape 'x=[7,4]'
pir 1
program(%x: float32[?, 4]) {
  %halves = pd_op.split(%x) {num = 2}
  builtin.output(%x) {names = ["y"]}
}
