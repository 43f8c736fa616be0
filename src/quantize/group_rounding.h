// Rounds a matrix of weights to the codes and scales of `prim.dequantize_groups`.
#pragma once

#include <span>

#include "support/literal.h"

namespace pirc::quantizer {

inline constexpr int64_t kSmallestGroup = 32;

// A row has the weights of one output channel, or of one entry of a table.
struct WeightRows {
  // Of rank 2, in floats of at most 32 bits.
  Literal stored;
  // Whether the rows are the columns of `stored`.
  bool isTransposed;

  int64_t count() const { return stored.shape()[isTransposed ? 1 : 0]; }
  int64_t depth() const { return stored.shape()[isTransposed ? 0 : 1]; }
};

// The greatest magnitude in each row. It is not finite if one of the row's weights is not.
std::vector<float> rowPeaks(const WeightRows& rows);

struct RoundedGroups {
  Literal codes, scales;
  // What codes of 4 bits stand for. Empty for 8 bits.
  Ints levels;
  // Sums over the whole matrix.
  double squaredError, squaredWeights;
};

// Each group gets the scale with the least squared error. `importance` is empty, or has the weight
// of that error for each place along the depth. The weights must be finite and below 2^126.
RoundedGroups roundGroups(const WeightRows& rows, int bits, std::span<const float> importance = {});

}  // namespace pirc::quantizer
