// RUN: pirc opt %s --passes decompose,fuse,update-state-in-place | FileCheck %s
pir 1
program(%x: float32[2, 2]) {
  %initial = prim.constant() {value = dense<float32[2, 2]>[1.0, 2.0, 3.0, 4.0]}
  %scaled = state.read(%initial) {name = "scaled"}
  %turned = state.read(%initial) {name = "turned"}
  %reread = state.read(%initial) {name = "reread"}

  // CHECK-NOT: in_place
  // CHECK: kernel.fused(%x, %scaled) {in_place = 1}
  %a = prim.mul(%x, %scaled)
  state.write(%a) {name = "scaled"}

  // An element would be read after its place has been written.
  // CHECK-NOT: in_place
  %t = prim.transpose(%turned) {order = [1, 0]}
  %b = prim.add(%t, %x)
  state.write(%b) {name = "turned"}

  // The old value is still needed.
  %c = prim.add(%reread, %x)
  state.write(%c) {name = "reread"}
  %product = prim.matmul(%c, %reread)
  // CHECK: builtin.output
  builtin.output(%product) {names = ["y"]}
}
