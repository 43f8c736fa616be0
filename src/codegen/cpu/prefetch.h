// Memory that is fetched into the second-level cache ahead of its use.
#pragma once

#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

// Memory that is read or written in order, pixel after pixel.
struct PrefetchRange {
  loop::Address start;
  DType dtype;
  int64_t perPixel;  // elements

  // The same range, from so many pixels further on.
  PrefetchRange after(loop::Builder& builder, DimExpr pixels) const {
    return {builder.advance(start, dtype, pixels * perPixel), dtype, perPixel};
  }
};
using PrefetchRanges = std::vector<PrefetchRange>;

PrefetchRanges advanced(loop::Builder& builder, const PrefetchRanges& ranges, DimExpr pixels);

// That of `buffer` from the point `from`, if `offset` moves on by `channels` along `pixels`.
std::optional<PrefetchRange> rangeOf(Scheduling& scheduling, int buffer, DimExpr offset,
                                     const Axis& pixels, int64_t channels, const Point& from);
// Those of the body's store and of its loads.
PrefetchRanges rangesOfBody(Scheduling& scheduling, const Axis& pixels, int64_t channels,
                            const Point& from);

}  // namespace pirc::cpu
