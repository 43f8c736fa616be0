// A packed matmul or convolution, in the one form that covers both: for each pixel and channel, a
// sum over the taps of a window and over the depth. A matmul's rows are pixels without a window.
#pragma once

#include "codegen/body/scalar_body.h"
#include "ops/contractions.h"
#include "symbolic/condition.h"

namespace pirc {

// Strides in memory count elements.
struct WindowAxis {
  int64_t taps, step, dilation;
  DimExpr pad, inputSize, outputSize;
  DimExpr inputStride, weightStride;
  // If the input is a ring buffer, its places. The window of the first output starts at the first.
  std::optional<int64_t> ringSize;

  DimExpr offsetOf(DimExpr position) const {
    return (ringSize ? mod(position + pad, *ringSize) : position) * inputStride;
  }
  DimExpr start(DimExpr output) const { return output * step - pad; }
  // From the first tap to the last.
  int64_t reach() const { return (taps - 1) * dilation; }
  // Whether the input at this position is padding.
  Condition isOutside(DimExpr position) const {
    return anyOf({atMost(position + 1, 0), atLeast(position, inputSize)});
  }
  // Whether, for any `pixels` neighbouring outputs, the inputs from `lowest` to `highest` places
  // past the start of the first one's window are sure to exist.
  bool staysInside(int64_t pixels, int64_t lowest, int64_t highest) const;
};

struct Contraction {
  Contraction(const Operation& kernel, const ScalarBody& body, std::span<const View> views);

  ContractionTypes types;
  // The left factor may be rounded to the right one's type, where that is faster.
  bool roundsLeft;
  // Each channel has an input channel of its own, and the weights are not in panels.
  bool isDepthwise;
  // Of a depthwise convolution, only the interleave of 1 has a meaning.
  PackedLayout layout = {};
  // See `prim::hasSmallPairs`.
  bool hasSmallPairs;
  int inputBuffer, weightBuffer;
  // What a tap outside the input reads, by channel, if that is not 0.
  std::optional<int> paddingBuffer;
  // Those of a grouped matmul, whose `layout` has only a panel width.
  std::optional<int> scaleBuffer;

  std::vector<Axis> pixelAxes;
  // Those of the last pixel axes. There are none if each output reads just its own pixel.
  std::vector<WindowAxis> windows;
  // Where a pixel's operands start, as far as the axes without a window go.
  DimExpr inputOffset, weightOffset;

  Axis channelAxis;
  int64_t groups = 1;
  DimExpr channels, depth = 1;  // of one group
  DimExpr inputDepthStride, panelStride, weightGroupStride;

  const Axis& outputAxisOf(size_t window) const {
    return pixelAxes[pixelAxes.size() - windows.size() + window];
  }
  // The products that make up one result.
  DimExpr products() const;
  // With the left factor rounded, if it may be.
  ContractionTypes roundedTypes() const;
};

}  // namespace pirc
