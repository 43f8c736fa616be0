// The forms in which a shape dump is shown and stored. docs/shapes.md describes them.
#pragma once

#include "shapes/dump.h"

namespace pirc {

std::string formatAsText(const ShapeDump& dump);
std::string formatAsJson(const ShapeDump& dump);

}  // namespace pirc
