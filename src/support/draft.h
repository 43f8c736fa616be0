// Files and folders that must not outlive the work on them, however that ends.
#pragma once

#include <filesystem>

namespace pirc {

// Whatever is still at the path when this is destroyed is removed, with its contents.
class Draft {
 public:
  explicit Draft(std::filesystem::path path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::filesystem::path& path() const { return path_; }

  // For a signal handler that goes on to end the process: from here on, no thread gets past the
  // start or the end of a draft.
  static void removeAll() noexcept;

 private:
  std::filesystem::path path_;
  Draft* newer_ = nullptr;
  Draft* older_ = nullptr;
};

}  // namespace pirc
