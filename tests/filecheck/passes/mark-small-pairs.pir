// DEFINE: %{mark} = pirc opt %t.pir --passes pack-weights,fold-constants,mark-small-pairs --cpu x86-64-v3
// RUN: sed 's/LAST/64/' %s > %t.pir && %{mark} | FileCheck %s --check-prefixes CHECK,ALL
// RUN: sed 's/LAST/65/' %s > %t.pir && %{mark} | FileCheck %s --check-prefixes CHECK,NONE
pir 1
program(%x: uint8[N, 4], %real: float32[N, 4]) {
  // Any weights will do for inputs of seven bits.
  // CHECK: prim.packed_matmul({{.*}}small_pairs = true
  %large = prim.constant() {value = dense<int8[4, 1]>[-128, -128, 127, 127], learned = true}
  %most = prim.constant() {value = dense<float32[]>[127.0]}
  %bound = prim.broadcast(%most) {shape = [<N>, 4]}
  %bounded = prim.min(%real, %bound)
  %levels = prim.quantize(%bounded) {dtype = uint8}
  %a = prim.matmul(%levels, %large) {accumulator = int32}

  // One pair that is too large rules out every layer that depends on its weights.
  // ALL-COUNT-2: prim.packed_matmul({{.*}}small_pairs = true
  // NONE-NOT: small_pairs
  %small = prim.constant() {value = dense<int8[4, 1]>[127, -127, -128, 0], learned = true}
  %b = prim.matmul(%x, %small) {accumulator = int32}
  %other = prim.constant() {value = dense<int8[4, 1]>[1, 2, 64, LAST], learned = true}
  %c = prim.matmul(%x, %other) {accumulator = int32}
  builtin.output(%a, %b, %c) {names = ["a", "b", "c"]}
}
