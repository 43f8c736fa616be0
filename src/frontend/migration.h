// Keeps the meaning of IR text that an earlier release wrote.
#pragma once

#include "ir/program.h"

namespace pirc {

// States the attributes that such text lacks, where their defaults would change its results.
void migrateText(Program& program);

}  // namespace pirc
