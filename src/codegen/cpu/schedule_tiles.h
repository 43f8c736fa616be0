// A map in tiles: vectors along one axis, for each of a run of values of another. The run's loads
// and stores are shared, and shuffled in registers. This serves a result whose innermost axis is
// short, as in a softmax over two classes, and a map that reads along one axis and writes along
// another.
#pragma once

#include "codegen/body/iteration_space.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

// Builds the loops and returns the number of tasks, if tiles cost less than vectors along the
// innermost axis.
std::optional<DimExpr> scheduleTiles(Scheduling& scheduling, const IterationSpace& space);

}  // namespace pirc::cpu
