// From the user's file to an object or library, and its header.
#pragma once

#include <string>
#include <vector>

#include "driver/pipeline.h"

namespace pirc {

struct TargetOptions {
  // `cpu` or `cuda`.
  std::string target = "cpu";
  // These three are as in CodegenOptions.
  std::vector<std::string> cpus;
  std::string triple;
  std::string scheduleFor;

  // The rest are for `cuda` alone.
  std::vector<std::string> gpuArchitectures;
  // `fp32`, `tf32`, `fp16` or `bf16`.
  std::string precision = "fp32";
  bool usesCudaLibraries = false;
  std::optional<Path> nvrtc;
  std::vector<std::string> nvrtcFlags;

  bool isCuda() const { return target == "cuda"; }
};

struct CompileOptions {
  ModelOptions model;
  LoweringOptions lowering;
  TargetOptions target;
  // Ends in .o, .a or .so.
  Path output;
  // Empty for one that is made from the output's stem.
  std::string name;
  // `embedded` or `external`.
  std::string weights = "embedded";
  std::optional<Path> depfile;
  // Objects, archives and shared libraries that hold the C functions of custom ops.
  std::vector<std::string> linked;
};

// Writes `options.output` and the files that go with it, all or none. Returns a few lines that
// describe the result.
std::string compileModel(const CompileOptions& options, Progress& progress);

}  // namespace pirc
