// The schedule of dense contractions whose factors are 8-bit integers or bfloat16s.
#pragma once

#include "codegen/cpu/chain_stage.h"

namespace pirc::cpu {

// The scratch memory that all such stages of a chain share.
inline constexpr int64_t kChainPackingBytes = int64_t{80} << 10;

// It takes those whose depth and channels are known, and whose input lies along the depth.
bool isGemm(const Scheduling& scheduling);
DimExpr scheduleGemm(Scheduling& scheduling);
std::unique_ptr<ChainStage> gemmStage(Scheduling& scheduling);

}  // namespace pirc::cpu
