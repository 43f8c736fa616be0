// How many of a contraction's sums are held in registers at once.
#pragma once

#include "codegen/body/contraction.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

struct TileShape {
  int pixels;
  int vectors;  // of channels
  int lanes;

  int64_t channels() const { return int64_t{vectors} * lanes; }
};

// The time for one step along the depth, in issue slots of a multiply-add unit. Two units with a
// latency of four need eight sums in flight.
double stepTime(int64_t pixels, int64_t vectors, int64_t sumsInFlight = 8);

// The tiles are to cover a run of `pixels`. If those are `scattered`, each needs a pointer.
TileShape chooseTile(const Contraction& contraction, DimExpr pixels, bool scattered,
                     const VectorUnit& unit);

}  // namespace pirc::cpu
