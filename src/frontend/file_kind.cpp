#include "frontend/file_kind.h"

#include <unistd.h>

#include <map>

#include "ir/lexer.h"
#include "ir/text.h"
#include "support/text.h"

namespace pirc {
namespace {

bool isArchive(std::string_view bytes) {
  constexpr size_t kTarMagicOffset = 257;
  // gzip, zip, bzip2, xz, zstd, 7z and rar
  constexpr std::string_view kMagics[] = {"\x1f\x8b",         "PK\3\4",     "BZh", "\3757zXZ",
                                          "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!"};
  return std::ranges::any_of(kMagics, [&](auto magic) { return bytes.starts_with(magic); }) ||
         (bytes.size() > kTarMagicOffset && bytes.substr(kTarMagicOffset).starts_with("ustar"));
}

bool isWebPage(std::string_view bytes) {
  Lexer page(bytes);
  if (!page.accept('<')) return false;
  page.accept('!');
  return page.acceptWord("html") || page.acceptWord("DOCTYPE") || page.acceptWord("doctype");
}

}  // namespace

FileKind kindOf(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.empty()) return FileKind::Empty;
  if (looksLikeProgramText(bytes)) return FileKind::ProgramText;
  if (Lexer json(bytes); json.accept('{') && json.peek() == '"') return FileKind::JsonProgram;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return FileKind::Utf16;
  if (bytes.starts_with("version https://git-lfs")) return FileKind::LfsPointer;
  if (isWebPage(bytes)) return FileKind::WebPage;
  if (isArchive(bytes)) return FileKind::Archive;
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
    case FileKind::WebPage: return "a web page (download the raw file instead)";
    case FileKind::Archive: return "an archive (unpack it first)";
    case FileKind::Checkpoint:
      return "a pickled training checkpoint (export the model with paddle.jit.save)";
    case FileKind::Onnx: return "an ONNX model";
    case FileKind::Elf: return "compiled code";
    case FileKind::Other: break;
  }
  return "a file of an unknown format";
}

std::string nearMissIn(const Path& folder) {
  constexpr FileKind kMistaken[] = {FileKind::LfsPointer, FileKind::Archive, FileKind::Checkpoint,
                                    FileKind::Onnx};
  constexpr size_t kTellingBytes = 512;
  std::map<Path, FileKind> found;
  std::error_code error;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder.empty() ? "." : folder, error)) {
    // An export has a pickle of that name beside it.
    if (!entry.is_regular_file(error) || entry.path().extension() == ".info") continue;
    if (access(entry.path().c_str(), R_OK) != 0) continue;
    const FileKind kind = kindOf(readFile(entry, kTellingBytes));
    if (contains(kMistaken, kind)) found.emplace(entry.path().filename(), kind);
  }
  if (found.empty()) return "";
  return fmt::format("; {} is {}", found.begin()->first.string(), describe(found.begin()->second));
}

}  // namespace pirc
