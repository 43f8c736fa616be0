// Users' own ops, from files in the form that docs/custom-ops.md describes.
#pragma once

#include "ir/op_info.h"
#include "support/files.h"

namespace pirc {

// Declares each op of the file as Paddle's ops are declared, in each dialect under which a program
// may name it. This must come before such a program is read. A file that is loaded again is
// skipped.
void loadOpLibrary(const Path& file, OpRegistry& registry);

}  // namespace pirc
