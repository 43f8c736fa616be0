// RUN: exits 1 pirc shapes %s | FileCheck %s
// CHECK: a ring of 2 has no position -1
pir 1
program(%x: float32[2]) {
  prim.ring_place() {ring = 0, list = [-1, 2, 0, 0]}
  builtin.output(%x) {names = ["y"]}
}
