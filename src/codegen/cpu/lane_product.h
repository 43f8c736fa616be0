// Multiplies two vectors of factors lane by lane, in the quickest way that a CPU has for their
// types.
#pragma once

#include "codegen/cpu/loop/builder.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

struct LaneProduct {
  // See `prim::hasSmallPairs`.
  static LaneProduct of(const ContractionTypes& types, const VectorUnit& unit,
                        bool smallPairs = false);

  // The factors that each lane of the sums takes, side by side.
  int64_t depth;
  // The types to which they must be widened first.
  DType left, right;
  // The instructions that it takes.
  int steps = 1;
  loop::Factors factors = loop::Factors::Plain;

  loop::Ref addTo(loop::Builder& builder, loop::Ref sums, loop::Ref a, loop::Ref b) const;
};

}  // namespace pirc::cpu
