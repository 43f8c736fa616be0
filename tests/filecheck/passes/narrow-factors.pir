// RUN: pirc opt %s --passes fold-constants,narrow-factors,dce | FileCheck %s
pir 1
program(%x: float32[N, 2], %y: float32[N, 3], %rows: int64[N, 1]) {
  %w = prim.constant() {value = dense<int8[3, 2]>[1, 2, 3, 4, 5, 6], learned = true}
  %scales = prim.constant() {value = dense<float32[3, 1]>[0.5, 2.0, 4.0], learned = true}
  %spread = prim.broadcast(%scales) {shape = [3, 2]}
  %wide = prim.cast(%w) {dtype = float32}
  %weights = prim.mul(%wide, %spread)

  // The weights are transposed while they are narrow, and each sum is scaled.
  // CHECK: %[[W:[^ ]*]] = prim.constant() {{.*}}dense<int8[2, 3]>[1, 3, 5, 2, 4, 6]
  // CHECK: %[[SUMS:[^ ]*]] = prim.matmul(%x, %[[W]]) {accumulator = float32}
  // CHECK: %a = prim.mul(%[[SUMS]],
  %columns = prim.transpose(%weights) {order = [1, 0]}
  %a = prim.matmul(%x, %columns)

  // A scale that varies along the depth cannot wait for the sums.
  // CHECK: %b = prim.matmul(%y, %weights) :
  %b = prim.matmul(%y, %weights)

  // CHECK: %[[ROWS:[^ ]*]] = prim.gather(%w, %rows)
  // CHECK: prim.cast(%[[ROWS]])
  // CHECK: %c = prim.mul(
  %c = prim.gather(%weights, %rows) {axes = [0]}

  // An infinite scale must still meet the weights.
  // CHECK: %d = prim.matmul(%y, %infinite) :
  %infinity = prim.constant() {value = dense<float32[]>[inf]}
  %everywhere = prim.broadcast(%infinity) {shape = [3, 2]}
  %infinite = prim.mul(%wide, %everywhere)
  %d = prim.matmul(%y, %infinite)

  // A threshold could tell the scaled sum from the sum of scaled terms.
  // CHECK: %counts = prim.matmul(%y, %thirds) :
  %third = prim.constant() {value = dense<float32[]>[0.3333333]}
  %allThirds = prim.broadcast(%third) {shape = [3, 2]}
  %thirds = prim.mul(%wide, %allThirds)
  %counts = prim.matmul(%y, %thirds)
  %f = prim.floor(%counts)

  // A vector is folded.
  // CHECK: %e = prim.constant() {{.*}}dense<float32[2]>
  %bias = prim.constant() {value = dense<float16[2]>[1.0, 2.0], learned = true}
  %e = prim.cast(%bias) {dtype = float32}
  builtin.output(%a, %b, %c, %d, %e, %f) {names = ["a", "b", "c", "d", "e", "f"]}
}
