// RUN: pirc opt %s --passes cse,dce | FileCheck %s
pir 1
// The unused reshape goes, but the rule that it needed stays.
// CHECK: require (N % 2 == 0)
// CHECK-NEXT: program
program(%x: float32[N, 3]) {
  %unused = pd_op.reshape(%x) {shape = [2, -1]}

  // CHECK-NEXT: %a = prim.exp(%x)
  // CHECK-NEXT: %c = prim.reduce(%a) {axes = [0], by = "add"}
  // CHECK-NEXT: %d = prim.reduce(%a) {axes = [0], by = "max"}
  // CHECK-NEXT: builtin.output(%c, %d, %c)
  %a = prim.exp(%x)
  %b = prim.exp(%x)
  %c = prim.reduce(%a) {axes = [0], by = "add"}
  %d = prim.reduce(%b) {axes = [0], by = "max"}
  %e = prim.reduce(%b) {axes = [0], by = "add"}
  builtin.output(%c, %d, %e) {names = ["c", "d", "e"]}
}
