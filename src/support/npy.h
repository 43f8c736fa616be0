// NumPy's .npy format: versions 1 to 3 are read, in either element order; version 1 is written.
#pragma once

#include <string>
#include <string_view>

#include "support/literal.h"

namespace pirc {

Literal parseNpy(std::string_view bytes);
std::string formatNpy(const Literal& tensor);

}  // namespace pirc
