// RUN: pirc opt %s --passes decompose,quantize-levels,fold-constants,dce | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: pirc opt %s --passes decompose,quantize-levels,fold-constants,dce --target cuda | FileCheck %s --check-prefixes=CHECK,GPU
pir 1
program(%x: float32[N, 2]) {
  // A program's own rounding of its weights is folded, with the ties away from zero.
  // CHECK: prim.constant() {{.*}}dense<int8[2, 2]>[127, -1, 3, -127]
  %w = prim.constant() {value = dense<float32[2, 2]>[127.0, -1.0, 2.5, -254.0], learned = true}
  %weights, %scales = pd_op.fake_channel_wise_quantize_dequantize_abs_max(%w) {quant_axis = 1}

  // CPU: prim.or
  // CPU: prim.quantize({{.*}}) {dtype = int8}
  // GPU-NOT: prim.quantize
  // GPU: prim.round_to_levels(%x) {highest = 7, lowest = -7, ties_away = true}
  %levels = prim.round_to_levels(%x) {lowest = -7, highest = 7, ties_away = true}
  %y = prim.matmul(%levels, %weights)
  builtin.output(%y) {names = ["y"]}
}
