// Which tensors of a program are compared with float32, and how.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "ir/program.h"

namespace pirc::quantizer {

struct Measure {
  // For the report.
  std::string label;
  // Its place among the outputs.
  size_t output;
};

// The outputs are measured, except those whose rows the layers select, as before non-maximum
// suppression. This also appends, as further outputs, the floats from which such rows or any
// integers are chosen, and the logits behind probabilities. Those show an error that a few
// confident answers would hide. Assumes primitives.
std::vector<Measure> appendMeasures(Program& program);

// The ops of the program's own block on which some measure depends.
std::unordered_set<const Operation*> measuredOps(const Program& program,
                                                 std::span<const Measure> measures);

// The errors of the measures over some samples. That of floats is the norm of all the differences
// over that of all the expected values. That of integers is the share that differ.
class Errors {
 public:
  explicit Errors(std::span<const Measure> measures) : sums_(measures.size()) {}
  // Of one sample, from all its outputs.
  Errors(std::span<const Measure> measures, std::span<const Literal> outputs,
         std::span<const Literal> expected);

  Errors& operator+=(const Errors& more);

  double of(size_t measure) const { return errorOf(sums_[measure], 0); }
  double worst() const { return worstWith(0); }
  // With two standard errors added, so that other samples of the kind are unlikely to exceed it.
  double bound() const { return worstWith(2); }
  // What these samples add to the squared errors of `whole`, summed over the measures.
  double squaresIn(const Errors& whole) const;

 private:
  // Over the samples: the error, the size that it is relative to, and their products.
  struct Sums {
    double error = 0, size = 0, errorError = 0, errorSize = 0, sizeSize = 0;
    bool areSquares = true;
  };

  double errorOf(const Sums& sums, double standardErrors) const;
  double worstWith(double standardErrors) const;

  std::vector<Sums> sums_;
  int64_t samples_ = 0;
};

}  // namespace pirc::quantizer
