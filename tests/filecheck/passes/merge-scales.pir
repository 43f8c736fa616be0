// RUN: pirc opt %s --passes decompose,fold-constants,merge-scales | FileCheck %s --implicit-check-not=prim.mul --implicit-check-not=prim.add --implicit-check-not=prim.max --implicit-check-not=prim.min
pir 1
program(%q: uint8[N, 2], %s: int8[N, 2]) {
  %gains = prim.constant() {value = dense<float32[2]>[0.5, 2.0], learned = true}
  %zeros = prim.constant() {value = dense<float32[2]>[3.0, 100.0], learned = true}
  %a = prim.constant() {value = dense<float32[]>[50.0], learned = true}
  %wide = prim.cast(%q) {dtype = float32}
  %centred = pd_op.subtract(%wide, %zeros)
  %x = pd_op.divide(%centred, %a)

  // Saturation keeps both bounds.
  // CHECK: dense<float32[1, 2]>[0.5, 2.0]
  // CHECK: prim.mul(%wide,
  // CHECK: dense<float32[1, 2]>[-1.5, -200.0]
  // CHECK: prim.add(
  // CHECK-NEXT: %clipped = prim.quantize(
  %gained = pd_op.multiply(%x, %gains)
  %six = pd_op.relu6(%gained)
  %steps = pd_op.multiply(%six, %a)
  %clipped = prim.quantize(%steps) {dtype = uint8}

  // Hard-swish needs no multiplication by a constant of its own.
  // CHECK: prim.mul(%wide,
  // CHECK: %[[U:[^ ]*]] = prim.add(
  // CHECK: prim.add(%[[U]],
  // CHECK: prim.max(
  // CHECK: prim.min(
  // CHECK-NEXT: prim.mul(%[[U]],
  // CHECK-NEXT: %swished = prim.quantize(
  %swish = pd_op.hardswish(%x)
  %more = pd_op.multiply(%swish, %gains)
  %swished = prim.quantize(%more) {dtype = uint8}

  // With signed levels, a learned gain's sign must not decide the code.
  // CHECK: prim.max(
  // CHECK: prim.mul(
  // CHECK-NEXT: %signed = prim.quantize(
  %other = prim.cast(%s) {dtype = float32}
  %positive = pd_op.relu(%other)
  %trained = pd_op.multiply(%positive, %gains)
  %last = pd_op.multiply(%trained, %a)
  %signed = prim.quantize(%last) {dtype = int8}

  // A threshold needs each rounding as it is.
  // CHECK-COUNT-2: prim.mul(
  %once = pd_op.multiply(%other, %gains)
  %twice = pd_op.multiply(%once, %a)
  %floored = prim.floor(%twice)

  // CHECK: builtin.output(%clipped, %swished, %signed, %floored, %q)
  %again = pd_op.multiply(%x, %a)
  %shifted = pd_op.add(%again, %zeros)
  %same = prim.quantize(%shifted) {dtype = uint8}
  builtin.output(%clipped, %swished, %signed, %floored, %same) {names = ["a", "b", "c", "d", "e"]}
}
