// Which input channels of each matrix matter most, found without samples. A language model has a
// few channels that are tens of times the others whatever the text, so random tokens show them.
#pragma once

#include "quantize/executable.h"
#include "quantize/matrices.h"
#include "support/progress.h"

namespace pirc::quantizer {

struct Trial {
  // For each matrix, as `roundGroups` takes it. It is empty for one that the run did not reach.
  std::vector<std::vector<float>> importance;
  // How many tokens were run. None if no input indexes one of the matrices, or if the run failed.
  int64_t tokens = 0;
  // Why a model that takes tokens could not be run.
  std::string failure;
};

Trial runOnRandomTokens(const Program& program, std::span<const Matrix> matrices,
                        const Machine& machine, Progress& progress);

}  // namespace pirc::quantizer
