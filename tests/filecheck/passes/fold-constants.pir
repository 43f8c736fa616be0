// RUN: pirc opt %s --passes fold-constants | FileCheck %s
pir 1
program(%x: int32[4]) {
  // CHECK: %quotient = prim.constant() {value = dense<int32[4]>[3, -4, -4, 3]}
  %a = prim.constant() {value = dense<int32[4]>[7, -7, 7, -7]}
  %b = prim.constant() {value = dense<int32[4]>[2, 2, -2, -2]}
  %quotient = prim.floor_div(%a, %b)

  // CHECK: %turned = prim.constant() {value = dense<float32[2, 2]>[1.0, 3.0, 2.0, 4.0]}
  %matrix = prim.constant() {value = dense<float32[2, 2]>[1, 2, 3, 4]}
  %turned = prim.transpose(%matrix) {order = [1, 0]}

  // A result that would dwarf its operands is left to the run.
  // CHECK: %large = prim.exp(
  %spread = prim.broadcast(%matrix) {shape = [100000, 2, 2]}
  %large = prim.exp(%spread)

  // CHECK: %sum = prim.add(%x, %quotient)
  %sum = prim.add(%x, %quotient)
  builtin.output(%sum, %turned, %large) {names = ["a", "b", "c"]}
}
