// RUN: pirc opt %s --state next=past --state front=other --passes grow-in-place | FileCheck %s
pir 1
program(%x: float32[2, T], %past: float32[2, P], %other: float32[2, P]) {
  // CHECK: %[[OLD:.*]] = cache.open(%past) {axis = 1, capacity = <C0>} : float32[2, C0]
  // CHECK: %[[ROOM:.*]] = cache.reserve(%[[OLD]]) {axis = 1, size = <P + T>, used = <P>}
  // CHECK: %[[NEW:.*]] = prim.update_slice(%[[ROOM]], %x) {appends = true, starts = [0, <P>]
  %next = prim.concat(%past, %x) {axis = 1}
  // CHECK: %front = prim.concat(%x, %other)
  %front = prim.concat(%x, %other) {axis = 1}
  // CHECK: %[[READ:.*]] = prim.slice(%[[NEW]]) {axis = 1, size = <P + T>, start = 0
  // CHECK: prim.add(%[[READ]], %front)
  %y = prim.add(%next, %front)
  // CHECK: %[[CLOSED:.*]] = cache.close(%[[NEW]]) {axis = 1, size = <P + T>}
  // CHECK: state.write(%[[CLOSED]]) {name = "past"}
  builtin.output(%y, %next, %front) {names = ["y", "next", "front"]}
}
