// RUN: pirc opt %s --passes decompose,pack-weights,assign-layouts,fuse | FileCheck %s
pir 1
program(%x: float32[1, 8, 32, 32], %coarse: float32[1, 8, 4, 4], %w: float32[24, 8, 1, 1]) {
  // The half-resized image is not stored.
  // CHECK-NOT: kernel.fused({{.*}}) : float32[1, 24, {{4, 32|32, 4}}]
  // CHECK: builtin.output
  %small = pd_op.conv2d(%coarse, %w)
  %resized = pd_op.bilinear_interp(%small) {out_h = 32, out_w = 32}
  %wide = pd_op.conv2d(%x, %w)
  %y = pd_op.add(%wide, %resized)
  builtin.output(%y) {names = ["y"]}
}
