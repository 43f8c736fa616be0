// Winograd's convolution F(m x m, 3 x 3). It makes a patch of m x m outputs from (m + 2)^2 products
// for each pair of channels, where the definition takes 9 m^2.
#pragma once

#include "ops/contractions.h"

namespace pirc::prim {

// A float32 packed_conv of 3 x 3 taps, without strides, dilations, groups or interleaving, and with
// two more operands:
//   planes  [panels, (m + 2)^2 + kGuardPlanes, C, panelWidth]. The filter's values at m + 2 points
//           along both axes; the sum of its taps' squares over the square of the scale; and at most
//           the least of their magnitudes.
//   scales  [panels * panelWidth]. The largest magnitude in each output channel's filter.
// A patch that would be inaccurate is computed from the filter itself. The attribute `sparse` says
// that many inputs are likely to be 0. The input may be a narrower float.
inline constexpr std::string_view kWinogradConv = "prim.winograd_conv";
inline constexpr int64_t kWinogradTaps = 3;
inline constexpr int64_t kWinogradPatches[] = {2, 4};
inline constexpr int64_t kGuardPlanes = 2;

// What stands for a `packed_conv`, given its filter in float32, and that filter's planes and
// scales.
Tensor winogradConv(const Operation& conv, Tensor filter, Tensor planes, Tensor scales,
                    bool isSparse);
bool hasSparseInput(const Operation& winograd);

// The m that goes with so many planes, if there is one.
inline std::optional<int64_t> winogradPatch(int64_t planes) {
  for (const int64_t patch : kWinogradPatches) {
    const int64_t side = patch + kWinogradTaps - 1;
    if (side * side + kGuardPlanes == planes) return patch;
  }
  return std::nullopt;
}

// The points are 0, each of these and its negative in turn, and infinity. For m = 4 they lie closer
// to 1 than the textbook's 1 and 2, which makes the rounding errors smaller.
inline std::span<const double> winogradRoots(int64_t patch) {
  static constexpr double kForTwo[] = {1};
  static constexpr double kForFour[] = {0.625, 1.5};
  return patch == 2 ? std::span<const double>(kForTwo) : kForFour;
}

}  // namespace pirc::prim
