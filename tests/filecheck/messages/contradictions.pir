// A contradiction names the op, what it found, and who needs the opposite.
// DEFINE: %{says} = FileCheck %s --check-prefix
pir 1
program(%x: float32[N, 96], %w: float32[120, 64], %ids: int64[N, 96]) {
  // RUN: exits 1 pirc shapes %s --outputs product | %{says} MATMUL
  // MATMUL: contradictions.pir: line [[@LINE+1]] (pd_op.matmul): inner dimensions differ: x is [N, 96], y is [120, 64]
  %product = pd_op.matmul(%x, %w) : float32[?, 64]

  // RUN: exits 1 pirc shapes %s --outputs sum | %{says} BROADCAST
  // BROADCAST: (pd_op.add): the shapes [N, 96] and [120, 64] do not broadcast
  %sum = pd_op.add(%x, %w) : float32[?, ?]

  // RUN: exits 1 pirc shapes %s --outputs mixed | %{says} TYPES
  // TYPES: (pd_op.add): element types differ: float32[N, 96] and int64[N, 96]
  %mixed = pd_op.add(%x, %ids) : float32[?, 96]

  // RUN: exits 1 pirc shapes %s --outputs three_rows,five_rows | %{says} BOTH
  // BOTH: line [[@LINE+3]] (pd_op.reshape): cannot reshape [3, 96] to [5, 96]
  // BOTH-SAME: line [[@LINE+1]] (pd_op.reshape) needs N == 3
  %three_rows = pd_op.reshape(%x) {shape = [3, 96]} : float32[3, 96]
  %five_rows = pd_op.reshape(%x) {shape = [5, 96]} : float32[5, 96]

  // RUN: exits 1 pirc shapes %s --outputs halves --assume 'N %% 2 == 1' | %{says} ASSUMED
  // ASSUMED: (pd_op.split): axis 0 of [N, 96] does not split into 2 equal parts
  // ASSUMED-SAME: --assume needs N % 2 == 1
  %parts = pd_op.split(%x) {num = 2}
  %halves = builtin.slice(%parts) {index = 0} : float32[?, 96]
  builtin.output(%x) {names = ["x"]}
}
