#include "support/file_roles.h"

#include <sys/stat.h>
#include <unistd.h>

#include "support/error.h"

namespace pirc {

FileRoles::FileRoles() {
  struct stat status = {};
  if (fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode)) {
    written_.emplace(Files::key_type(status.st_dev, status.st_ino), "standard output");
  }
}

void FileRoles::reads(const Path& file) { add(read_, file); }

void FileRoles::writes(const Path& file) { add(written_, file); }

void FileRoles::add(Files& files, const Path& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const Files::key_type identity(status.st_dev, status.st_ino);
  const std::lock_guard lock(mutex_);
  files.emplace(identity, file);
  if (!read_.contains(identity) || !written_.contains(identity)) return;
  const Path& input = read_.at(identity);
  const Path& output = written_.at(identity);
  fail("cannot write {}: this command reads it{}", output.string(),
       input == output ? "" : ", as " + input.string());
}

}  // namespace pirc
