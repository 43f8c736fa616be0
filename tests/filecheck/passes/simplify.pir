// RUN: pirc opt %s --passes simplify | FileCheck %s
pir 1
program(%x: float32[N, 2, 3]) {
  %number = prim.constant() {value = dense<float32[]>[1]}
  %one = prim.broadcast(%number) {shape = [<N>, 2, 3]}
  %same = prim.mul(%one, %x)

  // CHECK: %inverse = prim.div(%one, %x)
  %inverse = prim.div(%one, %same)

  // CHECK-NEXT: %flat = prim.reshape(%x) {shape = [<6 * N>]}
  %rows = prim.reshape(%x) {shape = [<N>, 6]}
  %flat = prim.reshape(%rows) {shape = [<6 * N>]}

  // CHECK-NEXT: %twice = prim.transpose(%x) {order = [2, 0, 1]}
  %once = prim.transpose(%x) {order = [1, 2, 0]}
  %twice = prim.transpose(%once) {order = [1, 2, 0]}
  %thrice = prim.transpose(%twice) {order = [1, 2, 0]}

  // CHECK-NEXT: builtin.output(%inverse, %flat, %twice, %x)
  builtin.output(%inverse, %flat, %twice, %thrice) {names = ["a", "b", "c", "d"]}
}
