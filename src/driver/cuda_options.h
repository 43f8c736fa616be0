// What the flags for the GPU ask of the pipeline, and what the report says of the result.
#pragma once

#include "codegen/cuda/generate.h"
#include "driver/compile.h"

namespace pirc {

// Of those that were given and are for `--target cuda` alone.
std::optional<std::string_view> firstGpuFlag(const TargetOptions& options);

// Nothing for the CPU. Flags that do not fit the target are a UsageError.
std::optional<cuda::Toolchain> chooseToolchain(const CompileOptions& options);

// Those of this machine.
int countGpus();

DType factorTypeOf(cuda::Precision precision);

// Labels, each with its text.
std::vector<std::pair<std::string, std::string>> describeDeviceCode(const DeviceCode& code);

}  // namespace pirc
