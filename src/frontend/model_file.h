// From what the user calls MODEL to a program.
#pragma once

#include "ir/program.h"
#include "support/files.h"

namespace pirc {

// `model` is a program file, the folder that holds one, or its path without the extension.
Path findProgramFile(const Path& model);

// Reads any of the formats, told apart by content, and verifies the result. IR text must be in a
// file whose name ends in `.pir`.
Program readProgram(const Path& file, OpRegistry& registry);
// The same for the contents of such a file.
Program readProgram(std::string_view bytes, const Path& file, OpRegistry& registry);

}  // namespace pirc
