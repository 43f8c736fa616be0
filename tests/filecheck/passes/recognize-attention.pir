// DEFINE: %{passes} = decompose,cse,fold-constants,simplify,cse,dce,recognize-attention
// DEFINE: %{on_gpu} = pirc opt %s --target cuda --passes %{passes} --outputs
// RUN: %{on_gpu} grouped | FileCheck %s --check-prefix=GROUPED
// RUN: %{on_gpu} filled | FileCheck %s --check-prefix=FILLED
// RUN: %{on_gpu} half | FileCheck %s --check-prefix=HALF --implicit-check-not=prim.cast
// RUN: %{on_gpu} flash | FileCheck %s --check-prefix=FLASH --implicit-check-not=prim.cast
// RUN: pirc opt %s --passes %{passes} --outputs grouped | FileCheck %s --check-prefix=GROUPED
pir 1
program(%q: float32[N, 6, T, 16], %kv: float32[N, 2, T, 16], %padding: bool[N, 1, 1, T],
        %h: float16[N, 4, T, 16]) {
  // The scale leaves the query, the repeated heads are read once, and the triangle is not stored.
  // GROUPED: %[[SCALE:.*]] = prim.constant() {value = dense<float32[]>[0.25]}
  // GROUPED: %[[KEY:.*]] = prim.slice({{.*}}) {axis = 1, size = 2, start = 0, step = 3}
  // GROUPED: prim.attention(%q, %[[KEY]], %[[KEY]], %[[SCALE]])
  // GROUPED-SAME: {adds_fill = true, causal = true, clips = true, fill = -10000.0}
  %k = pd_op.repeat_interleave(%kv) {repeats = 3, axis = 1}
  %scaled = pd_op.scale(%q) {scale = 0.25}
  %scores = pd_op.matmul(%scaled, %k) {transpose_y = true}
  %fill = pd_op.full_like(%scores) {value = -10000.0}
  %triangle = pd_op.triu(%fill) {diagonal = 1}
  %causal = pd_op.add(%scores, %triangle)
  %weights = pd_op.softmax(%causal)
  %grouped = pd_op.matmul(%weights, %k)

  // FILLED: %[[HIDES:.*]] = prim.broadcast(%padding)
  // FILLED: prim.attention(%q, %q, %q, %{{.*}}, %[[HIDES]], %{{.*}}) {causal = false, clips = true}
  %own = pd_op.matmul(%q, %q) {transpose_y = true}
  %low = pd_op.full() {shape = [1], value = -30.0, dtype = float32}
  %hidden = pd_op.masked_fill(%own, %padding, %low)
  %own_weights = pd_op.softmax(%hidden)
  %filled = pd_op.matmul(%own_weights, %q)

  // HALF: prim.attention(%h, %h, %h, {{.*}} : float16[N, 4, T, 16]
  %small = pd_op.scale(%h) {scale = 0.25}
  %narrow = pd_op.matmul(%small, %h) {transpose_y = true}
  %wide = pd_op.cast(%narrow) {dtype = float32}
  %wide_weights = pd_op.softmax(%wide)
  %narrow_weights = pd_op.cast(%wide_weights) {dtype = float16}
  %half = pd_op.matmul(%narrow_weights, %h)

  // FLASH: prim.attention({{.*}}) {causal = true} : float16[N, T, 4, 16]
  %flash = pd_op.flash_attn(%h, %h, %h) {causal = true}
  builtin.output(%grouped, %filled, %half, %flash) {names = ["grouped", "filled", "half", "flash"]}
}
