// A chain is a kernel made of kernels, its stages, and of concats and reshapes of their results.
#pragma once

#include <span>

#include "plan/buffers.h"

namespace pirc {

bool isChain(const Operation& kernel);

// A CPU's chain. All stages work on the same pixels, so what they pass on is needed only for a band
// of pixels at a time.
struct Chain {
  // The views are those of the chain's operands, and then of its result.
  Chain(const Operation& chain, std::span<const View> views);

  struct Member {
    const Operation* kernel;
    // Their buffers count the chain's own views, and then its intermediates.
    std::vector<View> views;
  };
  std::vector<Member> stages;
  // The bytes that a pixel takes in each intermediate. An intermediate's view is that of one
  // whole image, of which only a band exists.
  Ints pixelBytes;
  DimExpr images, height, width;
};

}  // namespace pirc
