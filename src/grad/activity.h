// Which values get a gradient.
#pragma once

#include <unordered_set>

#include "ir/operation.h"

namespace pirc {

using ValueSet = std::unordered_set<const Value*>;

// Whether it is a tensor of floats.
bool carriesGradient(const Value* value);

// The float tensors, in nested blocks too, that lie on a path from one of `wrt` to one of `of`. No
// path leads through an op that stops gradients.
ValueSet activeValues(const Block& body, const Values& wrt, const Values& of);

}  // namespace pirc
