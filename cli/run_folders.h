// The folders that `pirc run` fills, and what an earlier run has left in them.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"
#include "support/literal.h"

namespace pirc::cli {

// ---- --output-dir

Path outputPath(const Path& folder, size_t number);
// The bytes record the number, so that a later run can tell the file from a user's own, and from an
// output that the user has kept under another number.
OutputFile outputFile(const Path& folder, size_t number, const Literal& tensor);

std::vector<Path> earlierOutputs(const Path& folder);
// Refuses a file that is not pirc's to remove, but would pass for one more output than `count`.
void checkNoFalseOutput(const Path& folder, size_t count);

// ---- --dump-values

inline constexpr std::string_view kValueTableHeading = "file\tvalue\top\ttype\n";

Path valueTablePath(const Path& folder);
// Numbered, so that the files sort in the program's order and no two names meet.
std::string valueFileName(size_t number, std::string_view name);
// The table of an earlier run, and the files that it lists. Any other table is an InputError.
std::vector<Path> earlierValues(const Path& folder);

}  // namespace pirc::cli
