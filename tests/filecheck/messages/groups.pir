// DEFINE: %{says} = FileCheck %s --check-prefix
pir 1
program(%bytes: int8[5, 2, 32], %nibbles: uint8[5, 2, 16], %short: int8[5, 2, 8],
        %scales: float16[5, 2], %fewer: float16[4, 2], %x: float32[M, 64],
        %panels: int8[1, 2, 8, 16, 4], %factors: float16[1, 2, 16]) {
  // RUN: exits 1 pirc shapes %s --outputs depth | %{says} DEPTH
  // DEPTH: a depth of 65 takes 3 groups of 32, but the codes are int8[5, 2, 32]
  %depth = prim.dequantize_groups(%bytes, %scales) {depth = 65}

  // RUN: exits 1 pirc shapes %s --outputs size | %{says} SIZE
  // SIZE: a group has 8 elements, but must have 32, 64 or 128
  %size = prim.dequantize_groups(%short, %scales) {depth = 16}

  // RUN: exits 1 pirc shapes %s --outputs rows | %{says} ROWS
  // ROWS: the groups of the codes and of the scales differ: [5, 2] and [4, 2]
  %rows = prim.dequantize_groups(%bytes, %fewer) {depth = 64}

  // RUN: exits 1 pirc shapes %s --outputs levels | %{says} LEVELS
  // LEVELS: `levels` must be 16 integers from -32 to 32
  %levels = prim.dequantize_groups(%nibbles, %scales) {depth = 64, levels = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 33]}

  // RUN: exits 1 pirc shapes %s --outputs channels | %{says} CHANNELS
  // CHANNELS: int8[1, 2, 8, 16, 4] and float16[1, 2, 16] do not pack 17 channels
  %channels = prim.grouped_matmul(%x, %panels, %factors) {channels = 17, depth = 64}
  builtin.output(%depth, %size, %rows, %levels, %channels) {names = ["depth", "size", "rows", "levels", "channels"]}
}
