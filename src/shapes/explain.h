// Traces the sizes of one value back to where they come from.
#pragma once

#include <string>

#include "shapes/dump.h"

namespace pirc {

// For each size of the named input, value or output: the ops that change it, from its origin on.
// An InputError if there is no such name.
std::string explain(const ShapeDump& dump, const std::string& name);

}  // namespace pirc
