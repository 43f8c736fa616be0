// Weights that a program overwrites. Paddle keeps the new value for the next run.
#pragma once

#include "ir/program.h"

namespace pirc {

// On a parameter whose declared sizes may be those of a later value, as Paddle 2 saves them. Only
// the weights file tells its first ones.
inline constexpr std::string_view kOverwrittenAttribute = "overwritten";

// `written` maps the result of a parameter to the last value that the program stores there. Each
// such weight becomes state, unless the program never reads what it held before.
//   %w = builtin.parameter; ... %new
//     ->  %initial = builtin.parameter; %w = state.read(%initial); ... state.write(%new)
void keepWrittenWeights(Program& program, const ValueMap& written);

}  // namespace pirc
