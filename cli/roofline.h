// The least time that a kernel could take on this machine. Both limits are measured by programs
// that pirc compiles for a context's instructions and threads.
#pragma once

#include <map>

#include "session.h"

namespace pirc::cli {

class Roofline {
 public:
  explicit Roofline(const pirc_context* context);

  double gigaflops() const { return flopsPerMillisecond_ * 1e-6; }
  // The longer of two: that of so many flops in a matmul that stays in cache, and that of a copy
  // which moves so many bytes, and so is in the same level of the cache.
  double leastMilliseconds(int64_t flops, int64_t bytes);

 private:
  double copyMilliseconds(int64_t bytes);

  Session copier_;
  double flopsPerMillisecond_ = 0;
  std::map<int64_t, double> copies_;  // by size
};

}  // namespace pirc::cli
