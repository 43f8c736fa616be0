// Chooses the layers that stay in float.
#pragma once

#include "quantize/measures.h"
#include "quantize/reference.h"
#include "quantize/rewrite.h"

namespace pirc::quantizer {

struct SearchResult {
  Choice choice;
  // Of the quantised program itself: on the samples set aside, or else on the only one.
  Errors errors;
  // For each layer, the error that it brings alone. Empty if there was no need to measure that.
  std::vector<double> harms;
  // The samples that make the error infinite when every layer is in int8.
  std::vector<Path> unmeasurable;
};

// `reference` is the job's program. The result's error is within `maxError` both on the samples set
// aside and on all of them.
SearchResult chooseLayers(const Job& job, const Calibration& calibration,
                          std::span<const Measure> measures, Reference& reference, double maxError);

}  // namespace pirc::quantizer
