// Vectors along a short axis would be mostly idle. So the lanes run along another axis, the short
// one is unrolled, and shuffles do the work of strided accesses. These are the questions that asks.
#pragma once

#include "codegen/body/scalar_body.h"

namespace pirc::cpu {

// Beyond this, vectors along the axis itself are as fast.
inline constexpr int64_t kLongestShortAxis = 32;
// The most instructions that unrolling a short axis may give.
inline constexpr int64_t kMostUnrolledCost = 2048;
// Lanes that lie within this many vectors are picked from whole loads.
inline constexpr int kMostPickedVectors = 4;

// How far an offset moves for a step along the axis, if that is the same for all steps.
std::optional<DimExpr> strideAlong(const ScalarBody& body, DimExpr offset, DimExpr index);

// Whether the reduction is one short loop of a known length, which is small enough to unroll.
bool isShortReduction(const ScalarBody& body, const ScalarNode& reduction);

// Whether it also reads a row in order for each value of `across`, so that `lanes` lanes along that
// index can read their rows at once, and transpose them.
bool readsShortRows(const ScalarBody& body, const ScalarNode& reduction, DimExpr across, int lanes);

// Whether the lanes can divide the reduction's innermost loop: it is long, and reads memory in
// order or, as a sum over one_hot does, not at all.
bool suitsHorizontal(const ScalarBody& body, const ScalarNode& reduction);

}  // namespace pirc::cpu
