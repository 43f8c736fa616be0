// Contractions with constant float weights, which passes rearrange by the laws of linear maps.
#pragma once

#include "ir/program.h"
#include "ir/rewriter.h"

namespace pirc {

// Of its result, and of its left factor.
int64_t channelAxis(const Operation& contraction);

// The constant behind `value`, if it varies along `axis` at most. An infinite factor must not meet
// a zero weight.
Value* finiteChannelConstant(Value* value, int64_t axis);

// Such a contraction, perhaps with a per-channel bias. Each has just one use.
struct Linear {
  Operation* contraction;
  Value* bias = nullptr;
};
std::optional<Linear> asLinear(const Value* value);

// Tries the pattern once on each such contraction of float32 whose result meets no threshold,
// and then folds constants.
void rewriteLinearLayers(Program& program, const Pattern& pattern);

}  // namespace pirc
