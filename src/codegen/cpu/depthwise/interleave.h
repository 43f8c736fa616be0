// Puts the bytes of several pixels side by side, channel by channel, as a dot product takes them.
#pragma once

#include "codegen/cpu/loop/builder.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

class Interleaver {
 public:
  // It interleaves `depth` pixels, for up to `channels`.
  Interleaver(loop::Builder& builder, const VectorUnit& unit, int64_t depth, int64_t channels);

  // Where the elements of a register of sums are, given its first channel.
  DimExpr offsetOf(DimExpr channel) const;
  // Loads `channels` bytes of the type `from` for each pixel, and stores them as `to`. A pixel
  // without an address is 0.
  void copy(std::span<const std::optional<loop::Address>> pixels, DType from, int64_t channels,
            loop::Address destination, DType to);

 private:
  loop::Ref inOrderForZips(loop::Ref bytes);

  loop::Builder& builder_;
  int depth_;
  // Whether the middle two of each four registers of sums change places.
  bool swapsMiddle_;
  int lanes_;
};

}  // namespace pirc::cpu
