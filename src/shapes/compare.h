// Compares a stored dump with the one that a model gives now.
#pragma once

#include <string>
#include <vector>

#include "shapes/dump.h"

namespace pirc {

// One entry for each difference, of a line or a few, with those of the interface first. The names
// of values, outputs and symbols do not count, and neither does the order of independent ops.
std::vector<std::string> differences(const ShapeDump& stored, const ShapeDump& current);

}  // namespace pirc
