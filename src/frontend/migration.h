// Keeps the meaning of IR text that an earlier release wrote.
#pragma once

#include "ir/program.h"

namespace pirc {

// Rewrites the ops whose form has changed since. The program need not have been verified.
void migrateText(Program& program);

}  // namespace pirc
