// Tasks that are cheapest when whole, but can be cut up for a machine with more threads than tasks.
#pragma once

#include "codegen/cpu/loop/builder.h"

namespace pirc::cpu {

struct IndexRange {
  DimExpr begin, end;
};

// A rectangle in a grid of tasks.
struct TaskPart {
  IndexRange rows, columns;
};

// Makes a grid of tasks for each point in a box, and numbers them row by row. Those that one call
// has of one grid come as at most three rectangles. Returns the number of all tasks.
DimExpr forTaskParts(loop::Builder& builder, Dims extents, DimExpr rows, DimExpr columns,
                     const std::function<void(const Dims&, const TaskPart&)>& body);

}  // namespace pirc::cpu
