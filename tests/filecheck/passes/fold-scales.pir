// RUN: pirc opt %s --passes decompose,fold-constants,fold-scales --outputs normal \
// RUN:   | FileCheck %s --implicit-check-not=prim.mul
// RUN: pirc opt %s --passes decompose,fold-constants,fold-scales --outputs levels \
// RUN:   | FileCheck %s --implicit-check-not=prim.mul
// RUN: pirc opt %s --passes decompose,fold-constants,fold-scales --outputs normal,conv \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: pirc opt %s --passes decompose,fold-constants,fold-scales --outputs by_column \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: pirc opt %s --passes decompose,fold-constants,fold-scales --outputs by_infinity \
// RUN:   | FileCheck %s --check-prefix=KEPT

// The factors are scale / sqrt(variance) = [3, 2], and the shifts bias - mean * factor = [7, 16].
// CHECK-DAG: dense<float32[2, 1, 1, 1]>[3.0, 10.0]
// CHECK-DAG: dense<float32[1, 2, 1, 1]>[7.0, 16.0]

// KEPT: dense<float32[2, 1, 1, 1]>[1.0, 5.0]
// KEPT: prim.mul(%conv,
pir 1
program(%x: float32[N, 1, H, 2]) {
  %filter = prim.constant() {value = dense<float32[2, 1, 1, 1]>[1, 5]}
  %mean = prim.constant() {value = dense<float32[2]>[1, 2]}
  %variance = prim.constant() {value = dense<float32[2]>[4, 16]}
  %scale = prim.constant() {value = dense<float32[2]>[6, 8]}
  %bias = prim.constant() {value = dense<float32[2]>[10, 20]}
  %infinity = prim.constant() {value = dense<float32[]>[inf]}
  %conv = pd_op.conv2d(%x, %filter) : float32[?, 2, ?, 2]
  %normal = pd_op.batch_norm(%conv, %mean, %variance, %scale, %bias)
      {is_test = true, epsilon = 0} : float32[?, 2, ?, 2]
  %levels = prim.quantize(%normal) {dtype = uint8} : uint8[?, 2, ?, 2]
  %by_column = pd_op.multiply(%conv, %scale) : float32[?, 2, ?, 2]
  %by_infinity = pd_op.multiply(%conv, %infinity) : float32[?, 2, ?, 2]
  builtin.output(%normal) {names = ["y"]}
}
