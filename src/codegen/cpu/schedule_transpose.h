// A map that reads along one axis and writes along another, such as one that quantises an image
// and puts its channels last. It computes vectors along the first, and transposes them in
// registers.
#pragma once

#include "codegen/body/iteration_space.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

// Builds the loops and returns the number of tasks, if the kernel is such a map of narrow elements.
std::optional<DimExpr> scheduleTranspose(Scheduling& scheduling, const IterationSpace& space);

}  // namespace pirc::cpu
