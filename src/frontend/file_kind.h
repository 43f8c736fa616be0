// Tells what a file is from its first bytes.
#pragma once

#include <string_view>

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

}  // namespace pirc
