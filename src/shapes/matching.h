// Pairs the values of two dumps by their place in the graph.
#pragma once

#include <vector>

#include "shapes/dump.h"

namespace pirc {

// One side is null for a value that was added or removed.
struct ValuePair {
  const ShapeDump::Result* stored;
  const ShapeDump::Result* current;
};

// Every value but the weights, each after its operands.
std::vector<ValuePair> matchValues(const ShapeDump& stored, const ShapeDump& current);

}  // namespace pirc
