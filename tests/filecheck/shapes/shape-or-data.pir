// RUN: pirc shapes %s | FileCheck %s
pir 1
program(%x: float32[N, T, 6]) {
  // CHECK-LABEL: values:
  // CHECK: sizes = {{.*}}: int32 shape[3], data[N, T, 6]
  // CHECK: wide = {{.*}}: int64 shape[3], data[N, T, 6]
  // CHECK: of_rows = {{.*}}: int32 shape[3], data[N, T, 6]
  %sizes = pd_op.shape(%x)
  %wide = pd_op.shape64(%x)
  %of_rows = pd_op.shape_sr(%x)

  // CHECK: n = {{.*}}: int32 shape[], data[N]
  // CHECK: t = {{.*}}: int64 shape[], data[T]
  // CHECK: odd = {{.*}}: int64 shape[], data[2 * T + 1]
  // CHECK: pair = {{.*}}: int64 shape[2], data[N, 2 * T + 1]
  // CHECK: target = {{.*}}: int64 shape[5], data[N, 2 * T + 1, N, T, 6]
  // CHECK: spread = {{.*}}: float32 shape[N, 2 * T + 1, N, T, 6], data[NULL]
  %n = pd_op.slice(%sizes) {axes = [0], starts = [0], ends = [1], decrease_axis = [0]}
  %t = pd_op.slice(%wide) {axes = [0], starts = [-2], ends = [-1], decrease_axis = [0]}
  %n64 = pd_op.cast(%n) {dtype = int64}
  %odd = pd_op.scale(%t) {scale = 2, bias = 1}
  %both = builtin.combine(%n64, %odd)
  %pair = pd_op.stack(%both)
  %parts = builtin.combine(%pair, %wide)
  %target = pd_op.concat(%parts)
  %spread = pd_op.expand(%x, %target)

  // A 0 copies its size before the -1 is solved.
  // CHECK: thirds = {{.*}} shape[N, 2 * T, 3]
  // CHECK: halves = {{.*}} shape[N, T, 2, 3]
  // CHECK: by_list = {{.*}} shape[T, 6 * N]
  %thirds = pd_op.reshape(%x) {shape = [0, -1, 3]}
  %halves = pd_op.reshape(%x) {shape = [0, 0, 2, -1]}
  %rest = pd_op.full() {shape = [], value = -1, dtype = int64}
  %list = builtin.combine(%t, %rest)
  %by_list = pd_op.reshape(%x, %list)

  // CHECK: inner = {{.*}} shape[max(N - 3, 0), T, 6]
  // CHECK: last = {{.*}} shape[min(N, 3), T, 6]
  %inner = pd_op.slice(%x) {axes = [0], starts = [1], ends = [-2]}
  %last = pd_op.slice(%x) {axes = [0], starts = [-3], ends = [2147483647]}

  // CHECK: evens = {{.*}}: int64 shape[(T + 1) // 2]
  %zero = pd_op.full() {shape = [], value = 0, dtype = int64}
  %two = pd_op.full() {shape = [], value = 2, dtype = int64}
  %evens = pd_op.arange(%zero, %t, %two)

  // CHECK: pieces[0] = {{.*}} shape[N, T, 1]
  // CHECK: pieces[1] = {{.*}} shape[N, T, 5]
  %pieces = pd_op.split(%x) {sections = [1, -1], axis = 2}
  builtin.output(%x) {names = ["x"]}
}
