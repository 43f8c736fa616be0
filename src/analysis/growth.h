// Finds the values that are another value with more at the end of one axis.
#pragma once

#include "ir/operation.h"

namespace pirc {

struct Growth;

// The result of a concat, or of a branch or a loop that extends what it is given.
struct GrowthStep {
  Value* value;
  std::vector<Growth> inside;  // for each block of its op
};

// How a block makes a value by extending another. The steps are in the block's order.
struct Growth {
  Value* start;
  std::vector<GrowthStep> steps;
};

// Follows the value back as far as it can, without leaving the block.
Growth traceGrowth(Value* value, const Block& block, int64_t axis);

// Of a loop's result. Nothing unless each iteration only extends the value.
std::optional<GrowthStep> stepByLoop(Value* result, int64_t axis);

// A value's position among the results of its op.
size_t resultIndex(const Value* value);

}  // namespace pirc
