// Tells what a file is from its first bytes.
#pragma once

#include <string_view>

#include "support/files.h"

namespace pirc {

enum class FileKind {
  LegacyProgram,
  JsonProgram,
  ProgramText,
  WeightsFile,
  // The rest are what people mistake for one of those.
  Empty,
  Utf16,
  LfsPointer,
  WebPage,
  Archive,
  Checkpoint,
  Onnx,
  Elf,
  Other,
};

FileKind kindOf(std::string_view bytes);
inline bool isProgram(FileKind kind) { return kind <= FileKind::ProgramText; }
// Completes "this is ...".
std::string_view describe(FileKind kind);

// For a folder that lacks what was sought: "; NAME is ..." for a file in it that may have been
// mistaken for that, or else nothing.
std::string nearMissIn(const Path& folder);

}  // namespace pirc
