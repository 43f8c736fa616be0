// DEFINE: %{says} = FileCheck %s --check-prefix
pir 1
program(%x: float32[N], %y: float32[M]) {
  // Either size may still be 1 at run time.
  // RUN: pirc shapes %s --outputs sum | %{says} OPEN
  // OPEN: sum: float32 shape[broadcast(M, N)]
  // OPEN: rules:
  // OPEN-NEXT: N == M or N == 1 or M == 1
  // RUN: pirc shapes %s --outputs sum --assume 'N > 1 and M > 1' | %{says} EQUAL
  // EQUAL: sum: float32 shape[N]
  %sum = pd_op.add(%x, %y) : float32[?]

  // RUN: pirc shapes %s --outputs shifted | %{says} TAIL
  // TAIL: rules:
  // TAIL-NEXT: N <= 2
  // RUN: pirc shapes %s --outputs shifted --shape 'x=[2]' | %{says} TWO
  // TWO: shifted: float32 shape[2]
  // RUN: pirc shapes %s --outputs shifted --shape 'x=[1]' | %{says} ONE
  // ONE: shifted: float32 shape[0]
  // RUN: exits 1 pirc shapes %s --outputs shifted --shape 'x=[3]' | %{says} THREE
  // THREE: the shapes [3] and [2] do not broadcast
  %tail = pd_op.slice(%x) {axes = [0], starts = [1], ends = [2147483647]}
  %shifted = pd_op.add(%x, %tail) : float32[?]
  builtin.output(%x) {names = ["x"]}
}
