#pragma once

#include "ir/attribute.h"

namespace pirc {

// Whether an attribute that no signature names is known not to affect an op's result. Any other
// stays on its op, and is reported as unsupported.
bool isAnnotation(std::string_view name, const Attribute& value);

}  // namespace pirc
