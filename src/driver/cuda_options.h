// What the flags for the GPU ask of the pipeline, and what the report says of the result.
#pragma once

#include "codegen/cuda/generate.h"
#include "driver/compile.h"

namespace pirc {

// Nothing for the CPU. Flags that do not fit the target are a UsageError.
std::optional<cuda::Toolchain> chooseToolchain(const CompileOptions& options);

void adaptToGpu(Optimizations& optimizations, const TargetOptions& options);

// Labels, each with its text.
std::vector<std::pair<std::string, std::string>> describeDeviceCode(const DeviceCode& code);

}  // namespace pirc
