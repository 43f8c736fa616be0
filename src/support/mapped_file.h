// A file that is too large to copy into memory. The system reads it, and drops it, page by page.
#pragma once

#include <string_view>

#include "support/files.h"

namespace pirc {

class MappedFile {
 public:
  // Of a regular file that is not empty.
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  size_t size_;
  void* address_;
};

}  // namespace pirc
