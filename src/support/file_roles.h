// Keeps a command from writing over what it reads.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "support/files.h"

namespace pirc {

// A command announces each file as soon as it knows of it, from any thread. To give one file both
// roles, in either order and under whatever names, is an InputError.
class FileRoles {
 public:
  // Standard output counts as written.
  FileRoles();

  void reads(const Path& file);
  // Or replaces, or removes.
  void writes(const Path& file);

 private:
  // By device and inode.
  using Files = std::map<std::pair<uint64_t, uint64_t>, Path>;

  void add(Files& files, const Path& file);

  std::mutex mutex_;
  Files read_, written_;
};

}  // namespace pirc
