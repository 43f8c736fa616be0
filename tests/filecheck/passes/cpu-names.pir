// A named CPU gets the best level that it has, whatever LLVM's list of its features leaves out.
// RUN: pirc compile %s -o %t.o --cpu znver3 | FileCheck %s --check-prefix V3
// RUN: pirc compile %s -o %t.o --cpu alderlake | FileCheck %s --check-prefix V3
// RUN: pirc compile %s -o %t.o --cpu znver4 | FileCheck %s --check-prefix V4
// RUN: pirc compile %s -o %t.o --cpu btver2 | FileCheck %s --check-prefix V2
// V2: for x86-64-v2
// V3: for x86-64-v3
// V4: for x86-64-v4
pir 1
program(%x: float32[4]) {
  %y = pd_op.abs(%x)
  builtin.output(%y) {names = ["y"]}
}
