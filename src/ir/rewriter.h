// Local rewrites, applied until none is left.
#pragma once

#include <functional>
#include <span>

#include "ir/operation.h"

namespace pirc {

// Gives a value that can stand for the op's one result, or null if the pattern does not apply. It
// may insert ops before `op`, but only if it applies.
using Pattern = std::function<Value*(Operation& op)>;

// Redirects the op's users to `replacements`, which take over its results' names, and erases it.
// A null replacement stands for an unused result.
void replaceOp(Operation& op, const Values& replacements);

// Erases the pure ops that nothing uses, in nested blocks too.
void eraseDeadOps(Block& block);

// Sweeps over the block in order, until a sweep changes nothing. Ops that a rewrite leaves unused
// are erased at once, so that later patterns see true use counts.
void applyPatterns(Block& block, std::span<const Pattern> patterns);

}  // namespace pirc
