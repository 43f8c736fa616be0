// From a float model and samples of its inputs to the text of a program that multiplies in int8.
#pragma once

#include "driver/model_options.h"
#include "quantize/report.h"
#include "support/progress.h"

namespace pirc {

inline constexpr double kDefaultMaxError = 0.08;

struct QuantizeOptions {
  ModelOptions model;
  // The weights, if they are not beside the program.
  std::optional<Path> params;
  // Objects, archives and shared libraries that hold the C functions of custom ops.
  std::vector<std::string> linked;
  // Has a .npz file for each sample.
  Path samples;
  // Ends in .pir.
  Path output;
  double maxError = kDefaultMaxError;
  // For the runs of the model. 0 for one on each usable CPU.
  int threads = 0;
};

// Writes `options.output`, whole or not at all.
QuantizationReport quantizeModel(const QuantizeOptions& options, Progress& progress);

}  // namespace pirc
