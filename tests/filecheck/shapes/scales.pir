// A scale gives a formula where the product is exact, and a derived symbol elsewhere.
// RUN: pirc shapes %s | FileCheck %s
// RUN: pirc shapes %s --shape 'x=[1,1,10,10]' | FileCheck %s --check-prefix=FIXED
// RUN: pirc shapes %s --explain inexact | FileCheck %s --check-prefix=EXPLAIN
pir 1
program(%x: float32[1, 1, H, W]) {
  // CHECK: symbols:
  // CHECK: R0: derived(H, 1.3, float64)
  // CHECK: R1: derived(H, 1.3){{$}}
  // CHECK: exact = {{.*}} shape[1, 1, 2 * H, (3 * W) // 2]
  // CHECK: inexact = {{.*}} shape[1, 1, R0, W // 2]
  // FIXED: inexact = {{.*}} shape[1, 1, 13, 5]
  // EXPLAIN: R0 axis 2 of inexact, by line {{.*}}, as trunc(float64(H) * 1.3)
  %exact = pd_op.nearest_interp(%x) {scale = [2, 1.5]}
  %inexact = pd_op.bilinear_interp(%x) {scale = [1.3, 0.5]}
  %legacy = pd_op.bilinear_interp(%x) {scale = [1.3, 0.5], scales_in_float64 = false}

  // CHECK: whole = {{.*}} data[0, 0, H // 4, W // 4]
  %sizes = pd_op.shape(%x)
  %real = pd_op.cast(%sizes) {dtype = float32}
  %quarter = pd_op.scale(%real) {scale = 0.25}
  %whole = pd_op.cast(%quarter) {dtype = int32}
  builtin.output(%x) {names = ["x"]}
}
