// As 0.1 translated a resize by 0.7 from each format. Paddle 2 gives 63, and Paddle 3 gives 62.
// RUN: pirc opt %s --passes dce | FileCheck %s
pir 1
program(%x: float32[1, 1, 90, 90]) {
  // CHECK: %second = {{.*}} : float32[1, 1, 63, 63]
  %second = pd_op.nearest_interp(%x) {centres_lone_sample = false, scale = [0.699999988079071, 0.699999988079071]} loc("op 1", "nearest_interp_v2")
  // CHECK: %first = {{.*}} : float32[1, 1, 63, 63]
  %first = pd_op.nearest_interp(%x) {centres_lone_sample = false, first_generation = true, scale = 0.699999988079071} loc("op 2", "nearest_interp")
  // CHECK: %json = {{.*}} : float32[1, 1, 62, 62]
  %json = pd_op.nearest_interp(%x) {scale = [0.7, 0.7]} loc("op 3", "nearest_interp")
  builtin.output(%second, %first, %json) {names = ["a", "b", "c"]}
}
