// The mean and the covariance of what a layer multiplies, and the rounding of its weights by them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pirc::quantizer {

// A layer's weights as one matrix for each group. A row gives one sum, over `depth` terms.
struct WeightMatrices {
  std::span<const float> elements;
  int64_t groups, rows, depth;
  // Of a row and of a term. The groups lie one after another.
  int64_t rowStride, termStride;
  // So many neighbouring terms belong to one input channel, and so many rows to one output channel.
  int64_t termsPerChannel = 1, rowsPerChannel = 1;

  int64_t offset(int64_t group, int64_t row, int64_t term) const {
    return group * rows * depth + row * rowStride + term * termStride;
  }
  int64_t inputChannel(int64_t group, int64_t term) const {
    return (group * depth + term) / termsPerChannel;
  }
  int64_t outputChannel(int64_t group, int64_t row) const {
    return (group * rows + row) / rowsPerChannel;
  }

  bool areFinite() const;
  // For each input channel, the norm of its weights.
  std::vector<float> inputGains() const;
};

// Where the input's levels are `x * inputScales`, a weight is about `level * scale * inputScale`.
struct RoundedWeights {
  // In the places of the weights.
  std::vector<int8_t> levels;
  // For each output channel.
  std::vector<float> scales;
  // For each output channel, what the rounding has taken from the means of its rows' sums.
  std::vector<float> meanErrors;

  // The weights that the levels stand for.
  std::vector<float> widened(const WeightMatrices& weights,
                             std::span<const float> inputScales) const;
};

// The input as the left factor of those matrices: each row is a *patch* of `groups * depth` terms.
struct PatchGeometry {
  // For each spatial axis.
  struct Axis {
    int64_t taps, stride, dilation, pad;
  };
  // Empty if a patch is one pixel.
  std::vector<Axis> axes;
};

class PatchMoments {
 public:
  PatchMoments(const WeightMatrices& weights, PatchGeometry geometry);

  // Takes up to `most` patches of a tensor with the channels last. Gives how many it has.
  int64_t add(const float* input, std::span<const int64_t> shape, int64_t most);

  // Each weight's rounding error is passed on to the weights whose inputs predict its own. That
  // makes the error of the sums far smaller than rounding to the nearest level does.
  RoundedWeights round(std::span<const float> inputScales) const;

 private:
  // The covariance is kept only within runs of terms, which bounds the time and the memory.
  struct TermBlock {
    int64_t group, first, size;
    std::vector<double> sums;
    // The lower triangle of a square.
    std::vector<float> products;
  };

  void accumulate(std::span<const float> patches);
  // The covariance of the block's terms in levels, made safe to invert.
  std::vector<double> covarianceOf(const TermBlock& block, std::span<const float> termScales) const;
  // Gives the mean error of each row.
  std::vector<double> roundBlock(const TermBlock& block, std::span<const float> inputScales,
                                 RoundedWeights& rounded) const;

  WeightMatrices weights_;
  PatchGeometry geometry_;
  std::vector<TermBlock> blocks_;
  // For each term, that of the same tap in the other channel of its pair.
  std::vector<int64_t> partners_;
  int64_t patchCount_ = 0;
};

}  // namespace pirc::quantizer
