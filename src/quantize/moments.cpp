#include "quantize/moments.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "quantize/pseudorandom.h"
#include "support/arithmetic.h"
#include "support/parallel.h"

namespace pirc::quantizer {
namespace {

constexpr float kHighestLevel = 127;
// x86 without VNNI sums the products of two neighbouring channels in int16. That is its fastest
// way, and the compiler takes it for weights whose pairs add up to no more than this.
constexpr float kHighestPair = 128;
constexpr int64_t kNoPartner = -1;

template <typename Number>
void addMultiple(Number* to, const Number* from, Number factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

// Calls `visit(group, row, term, offset)` for each weight, in the order of memory.
template <typename Visitor>
void forEachWeight(const WeightMatrices& weights, const Visitor& visit) {
  const bool rowsAreOuter = weights.termStride == 1;
  const int64_t outerCount = rowsAreOuter ? weights.rows : weights.depth;
  const int64_t innerCount = rowsAreOuter ? weights.depth : weights.rows;
  int64_t offset = 0;
  for (int64_t group = 0; group < weights.groups; ++group) {
    for (int64_t outer = 0; outer < outerCount; ++outer) {
      for (int64_t inner = 0; inner < innerCount; ++inner) {
        visit(group, rowsAreOuter ? outer : inner, rowsAreOuter ? inner : outer, offset++);
      }
    }
  }
}

// Writes `covariance` as U D U', with U unit upper triangular, and gives U. For errors `e`, the
// sum's variance is then that over k of D[k] * (e[k] + the sum over j < k of e[j] * U[j][k])^2.
std::vector<float> feedbackOf(std::vector<double> covariance, int64_t size) {
  std::vector<float> feedback(size * size);
  for (int64_t k = size - 1; k > 0; --k) {
    const double* last = &covariance[k * size];
    if (!(last[k] > 0)) continue;
    for (int64_t j = 0; j < k; ++j) {
      const double share = last[j] / last[k];
      feedback[j * size + k] = static_cast<float>(share);
      addMultiple(&covariance[j * size], last, -share, j + 1);
    }
  }
  return feedback;
}

}  // namespace

bool WeightMatrices::areFinite() const {
  return std::ranges::all_of(elements, [](float weight) { return std::isfinite(weight); });
}

std::vector<float> WeightMatrices::inputGains() const {
  std::vector<double> squares(groups * depth);
  forEachWeight(*this, [&](int64_t group, int64_t, int64_t term, int64_t at) {
    squares[group * depth + term] += double{elements[at]} * elements[at];
  });
  std::vector<float> gains;
  for (auto first = squares.begin(); first != squares.end(); first += termsPerChannel) {
    gains.push_back(std::sqrt(std::accumulate(first, first + termsPerChannel, 0.0)));
  }
  return gains;
}

std::vector<float> RoundedWeights::widened(const WeightMatrices& weights,
                                           std::span<const float> inputScales) const {
  std::vector<float> result(levels.size());
  forEachWeight(weights, [&](int64_t group, int64_t row, int64_t term, int64_t at) {
    result[at] = levels[at] * scales[weights.outputChannel(group, row)] *
                 inputScales[weights.inputChannel(group, term)];
  });
  return result;
}

PatchMoments::PatchMoments(const WeightMatrices& weights, PatchGeometry geometry)
    : weights_(weights), geometry_(std::move(geometry)) {
  constexpr int64_t kLargestBlock = 256;
  // A channel's taps stay together, since they are the most alike, and so does a pair of channels.
  const int64_t pair = 2 * weights.termsPerChannel;
  const int64_t blocks = piecesOf(weights.depth, kLargestBlock);
  const int64_t step =
      pair > kLargestBlock ? kLargestBlock : piecesOf(weights.depth, pair * blocks) * pair;
  for (int64_t term = 0; term < weights.depth; ++term) {
    const int64_t partner = term + (term % pair < pair / 2 ? pair : -pair) / 2;
    partners_.push_back(pair <= kLargestBlock && partner < weights.depth ? partner : kNoPartner);
  }
  for (int64_t group = 0; group < weights.groups; ++group) {
    for (int64_t first = 0; first < weights.depth; first += step) {
      const int64_t size = std::min(step, weights.depth - first);
      blocks_.push_back(
          {group, first, size, std::vector<double>(size), std::vector<float>(size * size)});
    }
  }
}

int64_t PatchMoments::add(const float* input, std::span<const int64_t> shape, int64_t most) {
  const std::vector<PatchGeometry::Axis>& axes = geometry_.axes;
  const int64_t channels = shape.back(), taps = weights_.termsPerChannel;
  const std::span<const int64_t> sizes = shape.subspan(shape.size() - 1 - axes.size(), axes.size());
  std::vector<int64_t> positions;
  int64_t total = std::accumulate(shape.begin(), sizes.begin(), int64_t{1}, std::multiplies());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t reach = sizes[i] + 2 * axes[i].pad - (axes[i].taps - 1) * axes[i].dilation;
    positions.push_back(std::max<int64_t>(piecesOf(reach, axes[i].stride), 1));
    total *= positions.back();
  }

  const int64_t count = std::min(total, most);
  std::vector<float> patches(count * channels * taps);
  for (int64_t i = 0; i < count; ++i) {
    // One from each of `count` equal runs.
    const int64_t first = i * total / count;
    const int64_t patch =
        first + pseudorandomBelow((i + 1) * total / count - first, patchCount_ + i);
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t outer = patch, outerTap = tap, offset = 0, stride = channels;
      bool isInside = true;
      for (size_t axis = axes.size(); axis-- > 0;) {
        const int64_t index = outer % positions[axis] * axes[axis].stride - axes[axis].pad +
                              outerTap % axes[axis].taps * axes[axis].dilation;
        isInside &= index >= 0 && index < sizes[axis];
        offset += index * stride;
        stride *= sizes[axis];
        outer /= positions[axis];
        outerTap /= axes[axis].taps;
      }
      for (int64_t c = 0; isInside && c < channels; ++c) {
        patches[(i * channels + c) * taps + tap] = input[outer * stride + offset + c];
      }
    }
  }
  accumulate(patches);
  patchCount_ += count;
  return total;
}

void PatchMoments::accumulate(std::span<const float> patches) {
  const int64_t width = weights_.groups * weights_.depth;
  const int64_t count = std::ssize(patches) / width;
  parallelFor(blocks_.size(), [&](size_t index) {
    TermBlock& block = blocks_[index];
    // So many patches stay in the first-level cache while the products pass through it.
    constexpr int64_t kBatch = 16;
    const float* terms = patches.data() + block.group * weights_.depth + block.first;
    for (int64_t batch = 0; batch < count; batch += kBatch) {
      for (int64_t i = 0; i < block.size; ++i) {
        for (int64_t patch = batch; patch < std::min(batch + kBatch, count); ++patch) {
          const float* row = terms + patch * width;
          if (row[i] == 0) continue;
          block.sums[i] += row[i];
          addMultiple(&block.products[i * block.size], row, row[i], i + 1);
        }
      }
    }
  });
}

std::vector<double> PatchMoments::covarianceOf(const TermBlock& block,
                                               std::span<const float> termScales) const {
  const int64_t size = block.size;
  const auto count = static_cast<double>(patchCount_);
  std::vector<double> covariance(size * size);
  double trace = 0;
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const double centred = block.products[i * size + j] - block.sums[i] * block.sums[j] / count;
      covariance[i * size + j] = covariance[j * size + i] =
          centred / count * termScales[i] * termScales[j];
    }
    trace += covariance[i * size + i];
  }
  // Other data varies in directions that these patches lack, the more so the fewer they are.
  constexpr double kLeastDamping = 0.01;
  const double damping = 1 + trace / size * std::max(kLeastDamping, 0.5 * size / count);
  for (int64_t i = 0; i < size; ++i) covariance[i * size + i] += damping;
  return covariance;
}

std::vector<double> PatchMoments::roundBlock(const TermBlock& block,
                                             std::span<const float> inputScales,
                                             RoundedWeights& rounded) const {
  const int64_t size = block.size;
  std::vector<float> termScales(size);
  for (int64_t i = 0; i < size; ++i) {
    termScales[i] = inputScales[weights_.inputChannel(block.group, block.first + i)];
  }
  const std::vector<double> covariance = covarianceOf(block, termScales);
  // The terms that vary most go first, since the errors of the last are made up for by none.
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t i) { return covariance[i * size + i]; });
  std::vector<double> sorted;
  for (const int64_t i : order) {
    for (const int64_t j : order) sorted.push_back(covariance[i * size + j]);
  }
  const std::vector<float> feedback = feedbackOf(std::move(sorted), size);

  std::vector<double> meanErrors(weights_.rows);
  std::vector<float> carried(size);
  for (int64_t row = 0; row < weights_.rows; ++row) {
    const float scale = rounded.scales[weights_.outputChannel(block.group, row)];
    std::ranges::fill(carried, 0);
    for (int64_t k = 0; k < size; ++k) {
      const int64_t term = order[k];
      const int64_t at = weights_.offset(block.group, row, block.first + term);
      const float exact = weights_.elements[at] / termScales[term] / scale;
      const int64_t partner = partners_[block.first + term];
      // This is 0 until it is rounded.
      const float other =
          partner == kNoPartner ? 0 : rounded.levels[weights_.offset(block.group, row, partner)];
      const float level =
          std::rint(std::clamp(exact + carried[k], std::max(-kHighestLevel, -kHighestPair - other),
                               std::min(kHighestLevel, kHighestPair - other)));
      rounded.levels[at] = static_cast<int8_t>(level);
      addMultiple(carried.data() + k + 1, feedback.data() + k * size + k + 1, exact - level,
                  size - k - 1);
      meanErrors[row] += (exact - level) * termScales[term] * block.sums[term];
    }
    meanErrors[row] *= scale / static_cast<double>(patchCount_);
  }
  return meanErrors;
}

RoundedWeights PatchMoments::round(std::span<const float> inputScales) const {
  const int64_t outputs = weights_.groups * weights_.rows / weights_.rowsPerChannel;
  RoundedWeights rounded = {std::vector<int8_t>(weights_.elements.size()),
                            std::vector<float>(outputs), std::vector<float>(outputs)};
  forEachWeight(weights_, [&](int64_t group, int64_t row, int64_t term, int64_t) {
    const auto perLevel = [&](int64_t each) {
      return weights_.elements[weights_.offset(group, row, each)] /
             inputScales[weights_.inputChannel(group, each)];
    };
    const float own = perLevel(term);
    const float pair = partners_[term] > term ? own + perLevel(partners_[term]) : 0;
    float& scale = rounded.scales[weights_.outputChannel(group, row)];
    scale = std::max({scale, std::abs(own) / kHighestLevel, std::abs(pair) / kHighestPair});
  });
  // A subnormal scale would count as 0.
  for (float& scale : rounded.scales) scale = std::max(scale, std::numeric_limits<float>::min());

  std::vector<std::vector<double>> meanErrors(blocks_.size());
  parallelFor(blocks_.size(),
              [&](size_t i) { meanErrors[i] = roundBlock(blocks_[i], inputScales, rounded); });
  for (size_t i = 0; i < blocks_.size(); ++i) {
    for (int64_t row = 0; row < weights_.rows; ++row) {
      rounded.meanErrors[weights_.outputChannel(blocks_[i].group, row)] += meanErrors[i][row];
    }
  }
  return rounded;
}

}  // namespace pirc::quantizer
