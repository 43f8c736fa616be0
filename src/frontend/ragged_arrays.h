// Lets the tensors in an array differ in size along the axis on which the program joins them, as
// when a detector collects each image's boxes in a loop.
//
//   %a1 = pd_op.array_write_(%a0, %x, %length)     %rows1, %extent = ragged.append(%rows0, %x)
//                                                  %a1 = pd_op.array_write_(%a0, %extent, %length)
//   %y = pd_op.array_read(%a1, %i)                 %found = pd_op.array_read(%a1, %i)
//                                                  %y = ragged.part(%rows1, %found)
//   %z = pd_op.array_to_tensor(%a1)                %z = ragged.whole(%rows1, %a1)
//
// The tensors are joined as they come. The array keeps only where each lies, and the joined rows
// pass through branches and loops beside it. An array with any other use is left as it is.
#pragma once

#include "ir/program.h"

namespace pirc {

// The program must have been verified.
void joinRaggedArrays(Program& program);

}  // namespace pirc
