// For a classifier or recogniser whose users want only the best class.
#pragma once

#include "ir/program.h"

namespace pirc {

// Replaces the output NAME by `NAME.index` and `NAME.value`: where along its last axis the greatest
// element is, and that element. Assumes inferred shapes.
void appendArgmax(Program& program, const std::string& name);

}  // namespace pirc
