// Paddle flags as `stop_gradient` each value at which a user has stopped gradients, but also every
// input, and all that is computed from flagged values alone. Only the first kind is kept, so that a
// saved program can be differentiated with respect to its inputs.
#pragma once

#include <unordered_set>

#include "ir/program.h"

namespace pirc {

// Sets the attribute on the ops where flags begin, and on the flagged weights.
void markStoppedGradients(Program& program, const std::unordered_set<const Value*>& flagged);

}  // namespace pirc
