// One line on standard error that says what a long job is doing. It shows only on a terminal, and
// only once the job has taken a second.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace pirc {

class Progress {
 public:
  explicit Progress(bool enabled);

  // Starts a stage of `steps` steps, or of unknown length.
  void stage(std::string name, size_t steps = 0);
  // May be called from any thread.
  void advance(size_t steps = 1);

 private:
  void draw(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::string stage_;
  size_t done_ = 0;
  size_t total_ = 0;
  std::jthread drawer_;
};

}  // namespace pirc
