#include "support/files.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <system_error>

#include "support/error.h"
#include "support/held_signals.h"

namespace pirc {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void failOn(const Path& path, std::string_view verb, int code = errno) {
  fail("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code));
}

// `shown` is the name that the user knows the file by.
void writeAs(const Path& path, const Path& shown, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) failOn(shown, "write");
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  const int writeError = errno;
  if (std::fclose(file) != 0) failOn(shown, "write");
  if (!written) failOn(shown, "write", writeError);
}

}  // namespace

std::string readFile(const Path& path, size_t limit) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  if (!file) failOn(path, "read");
  constexpr size_t kChunk = 1 << 16;
  std::string bytes;
  std::error_code hasNoSize;
  const uint64_t size = fs::file_size(path, hasNoSize);
  if (!hasNoSize) bytes.reserve(std::min(size + kChunk, limit));
  while (bytes.size() < limit && std::feof(file.get()) == 0) {
    const size_t filled = bytes.size();
    bytes.resize(filled + std::min(kChunk, limit - filled));
    bytes.resize(filled + std::fread(&bytes[filled], 1, bytes.size() - filled, file.get()));
    if (std::ferror(file.get()) != 0) failOn(path, "read");
  }
  return bytes;
}

void writeFile(const Path& path, std::string_view bytes) { writeAs(path, path, bytes); }

// Not by the process's id, which containers that share a volume may have in common.
Path draftPathIn(const Path& folder) {
  std::random_device random;
  return folder / fmt::format(".pirc-{:08x}{:08x}.tmp", random(), random());
}

void replaceFiles(const std::vector<OutputFile>& files) {
  const HeldSignals held;
  std::vector<Path> drafts;
  try {
    for (const OutputFile& file : files) {
      std::error_code ignored;
      const fs::file_status status = fs::status(file.path, ignored);
      if (fs::exists(status) && !fs::is_regular_file(status)) {
        fail("cannot write {}: it is not a regular file", file.path.string());
      }
      drafts.push_back(draftPathIn(file.path.parent_path()));
      writeAs(drafts.back(), file.path, file.bytes);
    }
    // The first goes last: a build tool that finds it new takes the others for new too.
    for (size_t i = files.size(); i-- > 0;) {
      if (std::rename(drafts[i].c_str(), files[i].path.c_str()) != 0) {
        failOn(files[i].path, "write");
      }
    }
  } catch (...) {
    for (const Path& draft : drafts) std::remove(draft.c_str());
    throw;
  }
}

void createDirectories(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) failOn(path, "create the folder", error.value());
}

TemporaryDirectory::TemporaryDirectory() {
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / "pirc-XXXXXX";
  if (error) fail("cannot find a folder for temporary files (see TMPDIR): {}", error.message());
  if (mkdtemp(pattern.data()) == nullptr) failOn(pattern, "create the folder");
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace pirc
