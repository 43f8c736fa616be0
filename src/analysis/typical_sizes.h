// The sizes for which the compiler decides what it cannot leave to the run.
#pragma once

#include "ir/program.h"

namespace pirc {

// Likely values, within the symbols' ranges. They choose the order of the memory plan, and which
// convolutions go to Winograd's algorithm.
SymbolValues typicalSizes(const Program& program);

// The number of its elements at those sizes, which may be past int64.
double typicalCount(const Type& type, const SymbolValues& sizes);

}  // namespace pirc
