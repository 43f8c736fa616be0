// What `pirc quantize` tells its user.
#pragma once

#include <string>
#include <vector>

#include "quantize/graph.h"
#include "support/files.h"

namespace pirc {

struct QuantizationReport {
  struct MeasuredError {
    std::string label;
    double error;
  };

  Path output;
  uint64_t fileBytes = 0;
  // Of all constants, after and before.
  uint64_t weightBytes = 0, floatWeightBytes = 0;
  size_t calibrationSamples = 0, samplesSetAside = 0;
  double maxError = 0;
  // On the samples set aside, or else on the only one.
  std::vector<MeasuredError> errors;
  size_t int8Layers = 0;
  std::vector<quantizer::FloatLayer> floatLayers;
  std::vector<Path> unmeasurableSamples;

  double error() const;
  std::vector<std::string> warnings() const;
  std::string text() const;
  std::string json() const;
};

// Of `--weights-only`.
struct WeightsReport {
  struct Matrix {
    // Of its first reader.
    Location location;
    int64_t rows, depth;
    int bits;
    // `norm(quantised - float) / norm(float)`
    double error;
  };

  Path output;
  uint64_t fileBytes = 0;
  // Of all constants, after and before.
  uint64_t weightBytes = 0, floatWeightBytes = 0;
  std::vector<Matrix> matrices;
  std::vector<quantizer::FloatLayer> floatLayers;
  // As in a `Trial`.
  int64_t trialTokens = 0;
  std::string trialFailure;

  std::vector<std::string> warnings() const;
  std::string text() const;
  std::string json() const;
};

}  // namespace pirc
