// The forms in which a shape dump is shown and stored. docs/shapes.md describes them.
#pragma once

#include "shapes/dump.h"

namespace pirc {

std::string formatAsText(const ShapeDump& dump);
std::string formatAsJson(const ShapeDump& dump);
std::string formatAsDot(const ShapeDump& dump);
std::string formatAsHtml(const ShapeDump& dump);

// In the text form, a name with any other character stands in quotes.
bool fitsBareName(char c);

}  // namespace pirc
