#pragma once

#include "shapes/dump.h"

namespace pirc {

// Drops the data symbols that no tensor of the dump shows, such as those that an op needs only
// inside itself, and the rules on them. A bound that goes through one is widened to do without it.
// An interface loses such unknown symbols too.
ShapeDump withoutInnerSymbols(ShapeDump dump);

}  // namespace pirc
