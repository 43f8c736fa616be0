// The decomposition of a library's op.
#pragma once

#include "custom/definition.h"
#include "ops/paddle/declaration.h"

namespace pirc::custom {

// Checks one use against the definition, and builds the body's ops or the call of the C function.
paddle::Results expand(const Definition& definition, const paddle::Call& call);

// Each setting's value in this use.
Attributes settingsOf(const Definition& definition, const paddle::Call& call);

}  // namespace pirc::custom
