// Where a rounding error, however small, can change a result by much.
#pragma once

#include <unordered_set>

#include "ir/operation.h"

namespace pirc {

using ExactValues = std::unordered_set<const Value*>;

// Whether the op compares or rounds that operand, or divides by it.
bool jumpsIn(const Operation& op, size_t operand);
// The same without quantising, which may go either way at a near tie, and never jumps at a whole
// number.
bool jumpsUnlessQuantizing(const Operation& op, size_t operand);
// Whether it jumps at a fixed number that a count could hit: it truncates, or compares with a
// constant.
bool jumpsAtThreshold(const Operation& op, size_t operand);

// The values that reach a jump by way of ops that keep small whole numbers exact. A count of
// neighbours in a mask is one. A contraction, quantising or a function such as `exp` ends the
// trail, and an activation's comparison with its own input does not count.
ExactValues valuesNeededExactly(const Block& block,
                                bool (*jumps)(const Operation&, size_t operand) = jumpsIn);
// Those of the contractions whose results a threshold needs exactly. They outlast a rewrite.
std::vector<Location> contractionsAtThresholds(const Block& block);

}  // namespace pirc
