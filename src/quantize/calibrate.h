// From the samples to the scales, zero points and int8 weights of every layer.
#pragma once

#include "quantize/job.h"
#include "quantize/moments.h"
#include "quantize/ranges.h"

namespace pirc::quantizer {

struct LayerCalibration {
  // If this is not empty, the layer must stay in float, and the rest is not set.
  std::string obstacle;
  RoundedWeights weights;
  // For each output channel, what restores the mean that rounding the weights has moved.
  std::vector<float> biasCorrections;
  // Its time on an average sample, in multiplications.
  double cost = 0;
};

struct Calibration {
  // For each of the graph's channels.
  std::vector<Grid> grids;
  std::vector<LayerCalibration> layers;
  // For each activation: whether it is a source that has grids, and whose users gain by its levels.
  std::vector<bool> canShare;

  std::vector<float> scalesOf(const Activation& activation) const;
  std::vector<float> zerosOf(const Activation& activation) const;
};

WeightMatrices weightMatricesOf(const Operation& contraction);

Calibration calibrate(const Job& job);

}  // namespace pirc::quantizer
