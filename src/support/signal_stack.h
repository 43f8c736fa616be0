#pragma once

#include <csignal>
#include <memory>

namespace pirc {

// While this exists, a signal handler has room on this thread even if its stack has overflowed.
class SignalStack {
 public:
  SignalStack() {
    const stack_t stack = {.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = kBytes};
    sigaltstack(&stack, &before_);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { sigaltstack(&before_, nullptr); }

 private:
  // LLVM puts its own in place of a much smaller one.
  static constexpr size_t kBytes = 1 << 18;

  std::unique_ptr<char[]> memory_ = std::make_unique_for_overwrite<char[]>(kBytes);
  stack_t before_ = {};
};

}  // namespace pirc
