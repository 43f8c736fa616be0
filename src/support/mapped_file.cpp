#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace pirc {

MappedFile::MappedFile(const Path& path) : size_(std::filesystem::file_size(path)) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  address_ = file < 0 ? MAP_FAILED : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
  const int error = errno;
  if (file >= 0) close(file);
  if (address_ == MAP_FAILED) {
    fail("cannot read {}: {}", path.string(), std::generic_category().message(error));
  }
}

MappedFile::~MappedFile() { munmap(address_, size_); }

}  // namespace pirc
