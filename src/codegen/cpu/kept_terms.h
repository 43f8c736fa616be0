// A softmax needs each exponential twice: for the sum, and for the result. The sum can leave its
// terms in the result's place, so that they are computed once.
#pragma once

#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

// Rewrites the body so, if it has such terms. `row` is the one axis that shares its reductions.
void keepCostlyTerms(Scheduling& scheduling, const Axis& row);

}  // namespace pirc::cpu
