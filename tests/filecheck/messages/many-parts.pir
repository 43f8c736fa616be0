// RUN: exits 1 pirc shapes %s | FileCheck %s
// CHECK: (pd_op.unstack): 2000000000 parts are past the limit of 65536
pir 1
program(%x: float32[2000000000]) {
  %parts = pd_op.unstack(%x)
  builtin.output(%x) {names = ["y"]}
}
