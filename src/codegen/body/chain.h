// A chain is a kernel made of kernels, its stages, and of concats and reshapes of their results.
#pragma once

#include <span>

#include "plan/buffers.h"

namespace pirc {

bool isChain(const Operation& kernel);

// A CPU's chain. All stages work on the same pixels, so what they pass on is needed only for a band
// of pixels at a time. The exception is a depthwise convolution that reads an earlier stage. The
// stages that lead up to it work on the pixels of its input, and fill a ring of rows.
struct Chain {
  // The views are those of the chain's operands, and then of its result.
  Chain(const Operation& chain, std::span<const View> views);

  struct Member {
    const Operation* kernel;
    // Their buffers count the chain's own views, and then its intermediates.
    std::vector<View> views;
    bool feedsRing = false;
  };
  std::vector<Member> stages;
  // The bytes that a pixel takes in each intermediate. An intermediate's view is that of one
  // whole image, of which only a band exists.
  Ints pixelBytes;
  DimExpr images, height, width;

  struct Ring {
    const Operation* depthwise;
    size_t reader;  // among the stages
    int operand;    // of that stage
  };
  std::optional<Ring> ring;

 private:
  void findRing();
  void markFeeders(const Value* value);
};

}  // namespace pirc
