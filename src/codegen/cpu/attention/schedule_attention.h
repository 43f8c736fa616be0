// Attention, as a kernel that never stores the matrix of scores.
#pragma once

#include "codegen/cpu/composites.h"

namespace pirc::cpu {

bool acceptsAttention(const Operation& attention);
DimExpr scheduleAttention(const CompositeKernel& kernel);

// Where several tasks divide the keys of the same rows.
DimExpr bytesOfPartialAttention(const Operation& attention);
DimExpr scheduleAttentionMerge(const CompositeKernel& kernel);

}  // namespace pirc::cpu
