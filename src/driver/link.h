// From generated code to the file that a user links.
#pragma once

#include <span>
#include <string>

#include "support/files.h"

namespace pirc {

enum class OutputKind { Object, Archive, SharedLibrary };

// By the extension: `.o`, `.a` or `.so`. Any other is a UsageError.
OutputKind outputKindOf(const Path& path);

// Refuses what cannot be among the files with the C functions of custom ops.
void checkUsersFiles(std::span<const Path> files, OutputKind kind);

// The bytes of the file. An archive and a shared library include the runtime. If the model
// `usesParts`, an archive holds all its parts, and a shared library those that the model needs.
std::string linkModel(std::span<const std::string> objects, const std::string& modelName,
                      OutputKind kind, bool usesParts, std::span<const Path> usersFiles);

}  // namespace pirc
