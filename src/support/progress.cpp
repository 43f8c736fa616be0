#include "support/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "support/held_signals.h"

namespace pirc {

Progress::Progress(bool enabled) {
  if (enabled && isatty(STDERR_FILENO) != 0) {
    const HeldSignals held;
    drawer_ = std::jthread([this](const std::stop_token& stop) { draw(stop); });
  }
}

void Progress::stage(std::string name, size_t steps) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::move(name);
  done_ = 0;
  total_ = steps;
}

void Progress::advance(size_t steps) {
  const std::scoped_lock lock(mutex_);
  done_ += steps;
}

void Progress::draw(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  constexpr const char* kClearLine = "\r\x1b[K";
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  const auto stoppedWithin = [&](auto delay) {
    return wake_.wait_for(lock, stop, delay, [&] { return stop.stop_requested(); });
  };
  if (stoppedWithin(1s)) return;
  do {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    fmt::print(stderr, "{}[{:.0f} s] {}{}", kClearLine, elapsed.count(), stage_,
               total_ > 0 ? fmt::format(" {}/{}", done_, total_) : "");
  } while (!stoppedWithin(200ms));
  std::fputs(kClearLine, stderr);
}

}  // namespace pirc
