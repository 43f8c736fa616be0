// The form of attention for many rows, which is bound by its products.
#pragma once

#include "codegen/cpu/attention/attention_blocking.h"
#include "codegen/cpu/attention/attention_task.h"

namespace pirc::cpu {

void attendManyRows(const AttentionTask& task, const AttentionBlocking& blocking);

}  // namespace pirc::cpu
