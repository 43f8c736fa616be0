// The least time that a kernel could take on this machine. Both limits are measured by programs
// that pirc compiles for a context's instructions and threads.
#pragma once

#include <map>

#include "session.h"
#include "timing.h"

namespace pirc::cli {

class Roofline {
 public:
  explicit Roofline(const pirc_context* context);

  // The longer of two: that of as many flops in a matmul of the kernel's types that stays in cache,
  // and that of a copy which moves as many bytes, and so is in the same level of the cache.
  double leastMilliseconds(const KernelProfile& kernel);

  double gigaflops() const { return gigaflops_; }
  // For `int8` and `bf16`, if a kernel so far had them.
  const std::map<std::string, double>& narrowGigaflops() const { return narrowGigaflops_; }

 private:
  double copyMilliseconds(int64_t bytes);
  double gigaflopsFor(std::string_view kind);

  ExecutionOptions options_;
  Session copier_;
  double gigaflops_;
  std::map<std::string, double> narrowGigaflops_;
  std::map<int64_t, double> copies_;  // by size
};

}  // namespace pirc::cli
