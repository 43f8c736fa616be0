// The schedule of `prim.grouped_matmul`. From the outside in:
//
//   for each chunk of rows
//     round the chunk's rows
//     for each span of blocks of channels
//       few rows:    for each group, for each block, for each row: unpack in registers, multiply
//       many rows:   for each block, for each group: unpack, and for each tile of rows: multiply
//       for each block, for each row: the epilogue
//
// A group's products are summed in int32 registers, and then scaled and added to float32 sums in
// scratch memory. So a result has the same bits whichever way its row goes. Few rows wait for
// memory, which gives a quarter more to the streams of a span's panels than to one stream.
#pragma once

#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

DimExpr scheduleGroups(Scheduling& scheduling);

}  // namespace pirc::cpu
