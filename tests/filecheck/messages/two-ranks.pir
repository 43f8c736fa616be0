// Neither value is one of Paddle's dummies, so the declared type must not settle the choice.
// RUN: exits 1 pirc ops %s | FileCheck %s
// CHECK: select_input: 1 use, first at line 7: a value that may be float32[N, 4] or float32[N] is not supported
pir 1
program(%table: float32[N, 4], %column: float32[N], %mask: int32[1]) {
  %both = builtin.combine(%table, %column)
  %chosen = pd_op.select_input(%both, %mask) : float32[N, 4]
  builtin.output(%chosen) {names = ["chosen"]}
}
