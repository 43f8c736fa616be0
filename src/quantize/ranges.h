// The range of each channel of an activation, and from that its scale and zero point.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace pirc::quantizer {

// The level of `x` is `x * scale + zero`, rounded, and clamped from 0 to 255.
struct Grid {
  float scale = 1, zero = 0;
};

// What an error in each channel costs the activation's readers.
struct Sensitivity {
  // Only their ratios matter.
  std::vector<float> gains;
  // Whether a sum mixes the channels. Their scales then fold into weights that share one scale.
  bool isMixed = false;
};

class ChannelRanges {
 public:
  explicit ChannelRanges(size_t channels);

  // `rows` has the channels last. The samples alternate between two folds, so that a range from one
  // can be tried on the other.
  void add(std::span<const float> rows, size_t sample);

  int64_t rowCount() const { return folds_[0].rowCount + folds_[1].rowCount; }
  // Whether every value was finite, and far from overflowing when it is squared.
  bool areModerate() const { return areModerate_; }
  bool areAllZero() const;

  // Assumes moderate values, not all of them zero.
  std::vector<Grid> chooseGrids(const Sensitivity& sensitivity) const;

 private:
  struct Bounds {
    // Each range includes 0.
    std::vector<float> low, high;
  };
  struct Fold {
    Bounds bounds;
    // A uniform sample of the rows.
    std::vector<float> kept;
    int64_t rowCount = 0;
  };
  // The factors by which the two ends of every range are moved.
  struct Headroom {
    float low = 1, high = 1;
  };

  Bounds widened(Bounds bounds, const Sensitivity& sensitivity) const;
  Headroom chooseHeadroom(const Sensitivity& sensitivity) const;

  size_t channels_;
  std::array<Fold, 2> folds_;
  bool areModerate_ = true;
};

}  // namespace pirc::quantizer
