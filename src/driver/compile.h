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
  std::vector<std::string> gpuArchitectures;
};

struct CompileOptions {
  ModelOptions model;
  LoweringOptions lowering;
  TargetOptions target;
  // Ends in .o, .a or .so.
  Path output;
  // Empty for one that is made from the output's stem.
  std::string name;
};

// Writes `options.output` and the header beside it, both or neither. Returns a few lines that
// describe the result.
std::string compileModel(const CompileOptions& options, Progress& progress);

}  // namespace pirc
