// Makes a `kernel.fused`.
#pragma once

#include <span>

#include "ir/program.h"

namespace pirc {

// Inserts a kernel before `next`, with copies of `members` for its body and the last of them for
// its result. They read nothing but one another and `inputs`.
Operation& makeKernel(Program& program, Operation& next, const Values& inputs,
                      std::span<const Operation* const> members, const Location& location);

}  // namespace pirc
