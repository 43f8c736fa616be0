// Halves an image twice, doubles it again and adds the skipped branch, as a text detector does.
pir 1
program(%x: float32[N, 8, H, W]) {
  %filter = builtin.parameter() {name = "filter"} : float32[8, 8, 3, 3] loc("op 0", "parameter")
  %half = pd_op.conv2d(%x, %filter) {strides = [2, 2], paddings = [1, 1]}
  %quarter = pd_op.conv2d(%half, %filter) {strides = [2, 2], paddings = [1, 1]}
  %up = pd_op.nearest_interp(%quarter) {scale = [2, 2]}
  %skip = pd_op.tanh(%half)
  %sum = pd_op.add(%up, %skip)
  %active = pd_op.relu(%sum)
  %zoomed = pd_op.bilinear_interp(%active) {scale = [1.3, 1]}
  %sizes = pd_op.shape(%zoomed)
  builtin.output(%zoomed) {names = ["y"]}
}
