// RUN: pirc opt %s --passes decompose,split-reductions | FileCheck %s
pir 1
program(%x: float32[1, 8, 20, 20]) {
  // CHECK: %[[ROWS:[^ ]*]] = prim.window_reduce(%x) {{.*}}sizes = [17]
  // CHECK-NEXT: prim.window_reduce(%[[ROWS]]) {{.*}}sizes = [17, 1]
  %wide = pd_op.pool2d(%x) {kernel_size = [17, 17], strides = [1, 1], paddings = [8, 8], pooling_type = "max"}
  // CHECK: prim.window_reduce(%x) {{.*}}sizes = [3, 1]
  // CHECK: prim.concat
  // CHECK-COUNT-3: prim.slice
  %small = pd_op.pool2d(%x) {kernel_size = [3, 3], strides = [2, 2], paddings = [1, 1], pooling_type = "max"}
  builtin.output(%wide, %small) {names = ["a", "b"]}
}
