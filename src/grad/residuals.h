// How the gradient of a branch or a loop gets at the values inside it.
#pragma once

#include "grad/sweep.h"

namespace pirc {

// `backward` is complete, but uses values and data sizes of `forward` as if it could see them.
// Afterwards `forward` pushes them as it ends, and `backward` starts by popping them. What is cheap
// is computed again instead.
void passResiduals(Differentiation& whole, Block& forward, Block& backward);

}  // namespace pirc
