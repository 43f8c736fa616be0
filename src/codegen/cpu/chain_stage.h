// One kernel of a chain, as the chain's schedule sees it.
#pragma once

#include <memory>

#include "codegen/cpu/prefetch.h"

namespace pirc::cpu {

// The pixels of one image from `begin` up to `end`, counted row by row.
struct Band {
  DimExpr image, width, begin, end;
  // Of the pixel at `end`.
  DimExpr nextRow, nextColumn;
  // Set if the band is known to lie within `nextRow`. `nextColumn` may then be the width.
  std::optional<DimExpr> firstColumn;

  void forRows(loop::Builder& builder,
               const std::function<void(DimExpr row, DimExpr begin, DimExpr end)>& body) const;
};

// A band starts at a multiple of this, and so do the usual tiles within it.
inline constexpr int64_t kBandGrain = 24;

class ChainStage {
 public:
  virtual ~ChainStage() = default;
  // Grows with the time for one pixel during which it can prefetch; 0 if it cannot.
  virtual int64_t prefetchTime() const = 0;
  // What the band after this one reads and writes.
  virtual PrefetchRanges rangesAfter(const Band& band) = 0;
  virtual void cover(const Band& band, const PrefetchRanges& toPrefetch) = 0;
};

// For a depthwise or a pointwise convolution.
std::unique_ptr<ChainStage> contractionStage(Scheduling& scheduling);

}  // namespace pirc::cpu
