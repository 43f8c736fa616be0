#include "quantize/ranges.h"

#include <algorithm>
#include <cmath>

#include "quantize/pseudorandom.h"

namespace pirc::quantizer {
namespace {

constexpr float kSteps = 255;
// Their squares, and the reciprocals of those, fit in float32 with room for long sums.
constexpr float kLargest = 1e15F, kSmallest = 1e-15F;

// The summed squares of the errors that `rows` would get, each times its channel's gain.
double squaredError(std::span<const float> rows, std::span<const float> low,
                    std::span<const float> high, std::span<const float> gains) {
  // Rounding errors cancel in later sums. Those of clipping have one sign, and hit what stands out.
  constexpr float kClippingCost = 8;
  const size_t channels = gains.size();
  std::vector<float> clipping(channels), nonzero(channels);
  for (const float* row = rows.data(); row != rows.data() + rows.size(); row += channels) {
    for (size_t c = 0; c < channels; ++c) {
      const float excess = row[c] - std::min(std::max(row[c], low[c]), high[c]);
      clipping[c] += excess * excess;
      nonzero[c] += row[c] != 0 ? 1.0F : 0.0F;
    }
  }
  double total = 0;
  for (size_t c = 0; c < channels; ++c) {
    const double step = (high[c] - low[c]) / kSteps;
    total +=
        double{gains[c]} * gains[c] * (kClippingCost * clipping[c] + nonzero[c] * step * step / 12);
  }
  return total;
}

std::vector<float> times(std::vector<float> values, float factor) {
  for (float& value : values) value *= factor;
  return values;
}

}  // namespace

ChannelRanges::ChannelRanges(size_t channels) : channels_(channels) {
  for (Fold& fold : folds_) {
    fold.bounds = {std::vector<float>(channels), std::vector<float>(channels)};
  }
}

void ChannelRanges::add(std::span<const float> rows, size_t sample) {
  constexpr int64_t kKeptValues = 1 << 17, kFewestKeptRows = 16;
  const size_t channels = channels_;
  const int64_t room = std::max<int64_t>(kKeptValues / channels, kFewestKeptRows);
  Fold& fold = folds_[sample % 2];
  float* low = fold.bounds.low.data();
  float* high = fold.bounds.high.data();
  int immoderate = 0;
  for (const float* row = rows.data(); row != rows.data() + rows.size(); row += channels) {
    for (size_t c = 0; c < channels; ++c) {
      low[c] = std::min(low[c], row[c]);
      high[c] = std::max(high[c], row[c]);
      immoderate |= std::abs(row[c]) < kLargest ? 0 : 1;
    }
    // Reservoir sampling.
    const int64_t index = fold.rowCount++;
    if (index < room) {
      fold.kept.insert(fold.kept.end(), row, row + channels);
    } else if (const int64_t place = pseudorandomBelow(index + 1, index); place < room) {
      std::copy_n(row, channels, &fold.kept[place * channels]);
    }
  }
  areModerate_ &= immoderate == 0;
}

bool ChannelRanges::areAllZero() const {
  return std::ranges::all_of(folds_, [](const Fold& fold) {
    return std::ranges::max(fold.bounds.high) - std::ranges::min(fold.bounds.low) < kSmallest;
  });
}

// A channel that adds little to its readers' error can have a wider range almost for free. It then
// does not clip on data that wakes it. Where channels are mixed, its weights grow in proportion and
// use more of their levels, which balances the errors of the two factors.
ChannelRanges::Bounds ChannelRanges::widened(Bounds bounds, const Sensitivity& sensitivity) const {
  auto& [low, high] = bounds;
  const std::vector<float>& gains = sensitivity.gains;
  const float lowest = std::ranges::min(low), highest = std::ranges::max(high);
  double squares = 0;
  for (size_t c = 0; c < channels_; ++c) squares += std::pow((high[c] - low[c]) * gains[c], 2.0);
  constexpr float kMixedShare = 0.4, kSeparateShare = 0.15;
  // So few rows tell nothing about single channels.
  constexpr double kFewRows = 64;
  const double share = std::clamp<double>(std::sqrt(kFewRows / rowCount()),
                                          sensitivity.isMixed ? kMixedShare : kSeparateShare, 1);
  const double least = share * std::sqrt(squares / channels_);
  for (size_t c = 0; c < channels_; ++c) {
    const float whole = highest - lowest;
    const float width = least >= double{whole} * gains[c] ? whole : least / gains[c];
    const float missing = width - (high[c] - low[c]);
    if (missing <= 0) continue;
    low[c] = std::max(std::min(low[c] - missing / 2, highest - width), lowest);
    high[c] = low[c] + width;
  }
  return bounds;
}

ChannelRanges::Headroom ChannelRanges::chooseHeadroom(const Sensitivity& sensitivity) const {
  constexpr float kUntried = 1.5F;
  if (folds_[0].rowCount == 0 || folds_[1].rowCount == 0) return {kUntried, kUntried};
  const std::array<Bounds, 2> bounds = {widened(folds_[0].bounds, sensitivity),
                                        widened(folds_[1].bounds, sensitivity)};
  const auto errorWith = [&](Headroom headroom) {
    double error = 0;
    for (const size_t i : {0, 1}) {
      error += squaredError(folds_[1 - i].kept, times(bounds[i].low, headroom.low),
                            times(bounds[i].high, headroom.high), sensitivity.gains);
    }
    return error;
  };
  Headroom best;
  double least = errorWith(best);
  for (float Headroom::* end : {&Headroom::high, &Headroom::low}) {
    // None is below 1. The rare large values are the strokes on a page: narrowing the ranges by
    // this same measure raised a text detector's error by a third.
    for (const float factor : {1.1F, 1.25F, 1.5F, 2.0F}) {
      Headroom tried = best;
      tried.*end = factor;
      if (const double error = errorWith(tried); error < least) {
        least = error;
        best = tried;
      }
    }
  }
  return best;
}

std::vector<Grid> ChannelRanges::chooseGrids(const Sensitivity& sensitivity) const {
  Bounds seen = folds_[0].bounds;
  for (size_t c = 0; c < channels_; ++c) {
    seen.low[c] = std::min(seen.low[c], folds_[1].bounds.low[c]);
    seen.high[c] = std::max(seen.high[c], folds_[1].bounds.high[c]);
  }
  const Bounds bounds = widened(seen, sensitivity);
  const Headroom headroom = chooseHeadroom(sensitivity);
  std::vector<Grid> grids;
  for (size_t c = 0; c < channels_; ++c) {
    const float low = bounds.low[c] * headroom.low, high = bounds.high[c] * headroom.high;
    const float scale = kSteps / std::max(high - low, kSmallest);
    grids.push_back({scale, std::clamp(std::round(std::abs(low) * scale), 0.0F, kSteps)});
  }
  return grids;
}

}  // namespace pirc::quantizer
