// What every stage of the quantiser works on.
#pragma once

#include "quantize/executable.h"
#include "quantize/graph.h"
#include "support/progress.h"

namespace pirc::quantizer {

struct Job {
  // In float32, with an output for each tensor whose error is measured.
  const Program& program;
  Graph graph;
  Machine machine;
  std::vector<SampleInput> inputs;
  // Nothing is fitted to the samples that are set aside. With one sample, none is.
  std::vector<Path> calibrationSamples, samplesSetAside;
  Progress& progress;

  // Samples are read again for each use, so that memory does not grow with their number.
  Sample read(const Path& file) const { return readSample(file, inputs); }
};

}  // namespace pirc::quantizer
