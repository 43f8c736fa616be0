// The matrices of a program that can be stored in groups of narrow weights.
#pragma once

#include "quantize/graph.h"
#include "quantize/group_rounding.h"

namespace pirc::quantizer {

// A constant, and the ops that read it by the same rows. A tied embedding has both kinds of reader.
struct Matrix {
  Operation* constant;
  bool isTransposed;
  // Matmuls by it, and gathers of its rows.
  std::vector<Operation*> readers;

  WeightRows rows() const;
  bool isMultiplied() const;
  // Whether it gives logits or the like, whose errors no later layer averages.
  bool isHead() const;
  // The same matrix in a copy of the program.
  Matrix in(const ValueMap& copies) const;
  // Erases the readers. Those that take their places compute in float32, and round once.
  void replaceBy(Program& program, const RoundedGroups& groups) const;
};

struct MatrixSurvey {
  // In the order of their constants.
  std::vector<Matrix> matrices;
  // The other readers of weights.
  std::vector<FloatLayer> floatLayers;
};

// Assumes primitives. An InputError if a matmul's weights are not finite.
MatrixSurvey findMatrices(Program& program);

// Whether the op is a transpose that `findMatrices` sees through, so that it needs no folding.
bool transposesForReaders(const Operation& op);

}  // namespace pirc::quantizer
