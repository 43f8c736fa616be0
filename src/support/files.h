// Reading files, and writing them so that a failure leaves the old ones whole.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace pirc {

using Path = std::filesystem::path;

// At most `limit` bytes from the start.
std::string readFile(const Path& path, size_t limit = std::string::npos);
void writeFile(const Path& path, std::string_view bytes);

struct OutputFile {
  Path path;
  std::string bytes;
};
// Writes every file beside its place first, and only then renames them all into place.
void replaceFiles(const std::vector<OutputFile>& files);

// A name for something that is renamed once it is whole.
Path draftPathIn(const Path& folder);

void createDirectories(const Path& path);

// A private folder that goes away, with its contents, when this does.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace pirc
