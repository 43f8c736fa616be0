// RUN: pirc opt %s --passes compose-layers | FileCheck %s
pir 1
program(%x: float32[N, 2], %y: float32[N, 3]) {
  %wide = prim.constant() {value = dense<float32[2, 3]>[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]}
  %column = prim.constant() {value = dense<float32[3, 1]>[1.0, 10.0, 100.0]}
  %row = prim.constant() {value = dense<float32[1, 3]>[1.0, 2.0, 3.0]}

  // CHECK: %[[BOTH:[^ ]*]] = prim.constant() {{.*}}[321.0, 654.0]
  // CHECK-NEXT: prim.matmul(%x, %[[BOTH]])
  %a = prim.matmul(%x, %wide)
  %composed = prim.matmul(%a, %column)

  // CHECK: %lowRank = prim.matmul(%b, %row)
  %b = prim.matmul(%y, %column)
  %lowRank = prim.matmul(%b, %row)

  // CHECK: %counted = prim.matmul(%c, %column)
  %c = prim.matmul(%x, %wide)
  %counted = prim.matmul(%c, %column)
  %whole = prim.floor(%counted)
  builtin.output(%composed, %lowRank, %whole) {names = ["a", "b", "c"]}
}
