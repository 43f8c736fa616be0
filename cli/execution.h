// The commands that execute a model. Each returns its exit status, or throws.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "driver/compile.h"

namespace pirc::cli {

struct ExecutionOptions {
  // The model may also be a library from `pirc compile`. The output and the name are not used.
  CompileOptions compile;
  // Each like `x=image.npy`.
  std::vector<std::string> inputs;
  // 0 for one on each usable CPU.
  int threads = 0;
  // The longest wait for another rank or stage, in seconds. 0 for no limit.
  double timeout = 60;

  // As `pirc_options` takes it.
  int64_t timeoutMs() const { return timeout > 0 ? std::llround(std::ceil(timeout * 1000)) : -1; }
};

struct RunOptions {
  ExecutionOptions execution;
  Path outputDirectory;
  // Receives the intermediate tensors.
  std::optional<Path> valuesDirectory;
};
int runCommand(const RunOptions& options);

struct BenchOptions {
  ExecutionOptions execution;
  // Calls are timed for this long, and at least 5 times.
  double seconds = 1;
  bool profile = false;
  std::optional<Path> trace;
  bool json = false;
};
int benchCommand(const BenchOptions& options);

}  // namespace pirc::cli
