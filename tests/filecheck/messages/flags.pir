// DEFINE: %{says} = FileCheck %s --check-prefix
pir 1
program(%x: float32[?, 3, ?, ?]) {
  %y = pd_op.relu(%x) : float32[?, 3, ?, ?]
  builtin.output(%y) {names = ["y"]}
}

// A flag that does not fit the model is bad input.
// RUN: exits 1 pirc shapes %s --shape 'x=[N,3,H]' | %{says} RANK
// RANK: --shape gives the input 'x' rank 3, but it is float32[?, 3, ?, ?], of rank 4
// RUN: exits 1 pirc shapes %s --shape 'image=[N,3,H,W]' | %{says} INPUT
// INPUT: --shape names the input "image", but the program's inputs are: x
// RUN: exits 1 pirc shapes %s --outputs z | %{says} VALUE
// RUN: exits 1 pirc shapes %s --explain z | %{says} VALUE
// VALUE: no value is called "z"
// RUN: exits 1 pirc shapes %s --assume 'H >= 8' --assume 'H < 8' | %{says} CLASH
// CLASH: --assume needs H <= 7, which cannot hold; --assume needs H >= 8

// A flag that is malformed is bad usage.
// RUN: exits 2 pirc shapes %s --shape 'x=N,3,H,W' | %{says} BRACKETS
// BRACKETS: expected an input and its sizes, such as x=[N,3,H,W]
// RUN: exits 2 pirc shapes %s --shape 'x=[N,3,1.5,W]' | %{says} SIZE
// SIZE: '1.5' is not a name, ? or a size from 0 to 2147483647
// RUN: exits 2 pirc shapes %s --assume 'T > 1' | %{says} SYMBOL
// SYMBOL: no input has a size called T; the inputs are x=[N, 3, H, W]
// RUN: exits 2 pirc shapes %s --format svg | %{says} FORMAT
// FORMAT: See 'pirc shapes --help'.
// RUN: exits 2 pirc opt %s --passes inline | %{says} PASS
// PASS: "inline" is not a pass; the passes are infer-shapes, decompose
// RUN: exits 2 pirc compile %s -o %t.o --disable-pass decompose | %{says} REQUIRED
// REQUIRED: "decompose" is required
// RUN: exits 2 pirc | %{says} HELP
// HELP: Exit status: 0 success, 1 bad input or a failed check, 2 bad usage, 3 a fault in pirc.

// Sizes may be written as Python prints them.
// RUN: pirc shapes %s --shape 'x = [-1, 3, None, 64]' | %{says} TYPED
// RUN: pirc shapes %s --shape 'x=(?, 3, H, 64)' | %{says} TYPED
// TYPED: y: float32 shape[N, 3, H, 64]
