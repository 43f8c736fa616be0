// A file that the user names is trusted. One that pirc only finds in a model's folder may be a
// stranger's, so it can neither lead to other files nor bring code.
#pragma once

#include "ir/program.h"
#include "support/files.h"

namespace pirc {

// `file` must be a regular file that resolves into `folder`, or into the folder where `model`, a
// program or library, resolves. The second serves caches that link each file into one store.
// `advice` says how to use the file all the same.
void checkFoundFile(const Path& file, const Path& folder, const Path& model,
                    std::string_view advice);

// Refuses IR text that calls a C function, or has a primitive that could leave its buffers. Shape
// inference then refuses each slice that is not sure to stay within its operand.
void confineFoundText(Program& program, const Path& file);

}  // namespace pirc
