#include "frontend/file_kind.h"

#include "ir/lexer.h"
#include "ir/text.h"

namespace pirc {

FileKind kindOf(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr size_t kTarMagicOffset = 257;
  if (bytes.empty()) return FileKind::Empty;
  if (looksLikeProgramText(bytes)) return FileKind::ProgramText;
  if (Lexer json(bytes); json.accept('{') && json.peek() == '"') return FileKind::JsonProgram;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return FileKind::Utf16;
  if (bytes.starts_with("version https://git-lfs")) return FileKind::LfsPointer;
  if (bytes.starts_with("\x1f\x8b") || bytes.starts_with("PK\x03\x04") ||
      (bytes.size() > kTarMagicOffset && bytes.substr(kTarMagicOffset).starts_with("ustar"))) {
    return FileKind::Archive;
  }
  if (bytes.starts_with("\0\0\0\0"sv)) return FileKind::WeightsFile;
  if (bytes.starts_with("\177ELF")) return FileKind::Elf;
  // The opcode that starts a pickle, and the tags of two protobuf messages' first fields.
  if (bytes[0] == '\x80') return FileKind::Checkpoint;
  if (bytes[0] == '\x08') return FileKind::Onnx;
  if (bytes[0] == '\x0a') return FileKind::LegacyProgram;
  return FileKind::Other;
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::LegacyProgram:
    case FileKind::JsonProgram:
    case FileKind::ProgramText: return "a program";
    case FileKind::WeightsFile: return "a weights file";
    case FileKind::Empty: return "an empty file";
    case FileKind::Utf16: return "UTF-16 text (save it as UTF-8)";
    case FileKind::LfsPointer: return "a Git LFS pointer (fetch its file with 'git lfs pull')";
    case FileKind::Archive: return "an archive (unpack it first)";
    case FileKind::Checkpoint:
      return "a pickled training checkpoint (export the model with paddle.jit.save)";
    case FileKind::Onnx: return "an ONNX model";
    case FileKind::Elf: return "compiled code";
    case FileKind::Other: break;
  }
  return "a file of an unknown format";
}

}  // namespace pirc
