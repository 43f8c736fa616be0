// A depthwise convolution of 8-bit integers, as a kernel and as a chain's stage.
#pragma once

#include "codegen/cpu/chain_stage.h"

namespace pirc::cpu {

// Any other depthwise convolution takes the general schedule of contractions.
bool isDepthwiseOfBytes(const Scheduling& scheduling);
DimExpr scheduleDepthwise(Scheduling& scheduling);
std::unique_ptr<ChainStage> depthwiseStage(Scheduling& scheduling);

}  // namespace pirc::cpu
