// RUN: exits 0 pirc shapes %s | FileCheck %s
pir 1
program(%x: float32[N, 3, 7, 7]) {
  // CHECK: pirc: warning: unknown-op.pir: no shape rule for custom.gap: 1 use, first at line
  // CHECK: pirc: warning: {{.*}} custom.pack: 1 use
  // CHECK: pirc: warning: {{.*}} custom.vague: 1 use
  // CHECK-NOT: warning
  // CHECK: U0: unknown

  // The sizes that the file declares may be those of another input, and later ops go on from there.
  // CHECK: pooled = custom.gap(x): float32 shape[U0, U1]
  // CHECK: flat = pd_op.flatten(pooled): float32 shape[U0 * U1]
  %pooled = custom.gap(%x) : float32[32, 3]
  %flat = pd_op.flatten(%pooled) {start_axis = 0}

  // No input can change those of a weight.
  // CHECK: packed = custom.pack(w): float32 shape[5, 3, 1, 1]
  // CHECK: conv = pd_op.conv2d(x, packed): float32 shape[N, 5, 7, 7]
  %w = builtin.parameter() {name = "w"} : int8[15] loc("op 0", "parameter")
  %packed = custom.pack(%w) : float32[5, 3, 1, 1]
  %conv = pd_op.conv2d(%x, %packed)

  // A legacy file declares rank 0 where it does not know the rank.
  // CHECK: turned = pd_op.transpose(vague): float32 shape[U2, U3]
  %vague = custom.vague(%x) : float32[]
  %turned = pd_op.transpose(%vague) {perm = [1, 0]} : float32[?, ?]
  builtin.output(%flat) {names = ["y"]}
}
