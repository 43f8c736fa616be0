// What the ops on images share: the data format, and padding.
#pragma once

#include "ops/paddle/call.h"

namespace pirc::paddle {

bool isChannelLast(const Call& call);

// Runs `compute` on `x` as [N, C, ...], and gives its result back in the call's data format.
Tensor inChannelsFirst(const Call& call, Tensor x, const std::function<Tensor(Tensor)>& compute);

void expectRank(Tensor x, int64_t rank, std::string_view name);

// An attribute with one positive entry for each of `count` spatial axes.
Ints positiveInts(const Call& call, std::string_view name, size_t count);

struct Padding {
  DimExpr before, after;
};
// From `paddings` and `padding_algorithm`, for the spatial axes of `x`.
std::vector<Padding> resolvePadding(const Call& call, Tensor x, const Dims& window,
                                    const Ints& strides);

// The number of windows of `span` along spatial axis `i` of `x`; it must be positive. The division
// truncates as Paddle's does, so a window may overhang an input that is a little too small.
DimExpr windowCount(const Call& call, Tensor x, size_t i, DimExpr span, int64_t stride,
                    DimExpr padding);

// Requires the spatial sizes of `x` to be positive.
void requireNonEmptyImage(const Call& call, Tensor x);

}  // namespace pirc::paddle
