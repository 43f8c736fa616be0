// NumPy's .npy format: versions 1 to 3 are read, in either element and byte order; version 1 is
// written.
#pragma once

#include <string>
#include <string_view>

#include "support/literal.h"

namespace pirc {

// An unsigned type that pirc lacks is read as int64.
Literal parseNpy(std::string_view bytes);

// The tag is a number of further blanks in the header, which no reader minds.
inline constexpr size_t kMaxNpyTag = 1000;
std::string formatNpy(const Literal& tensor, size_t tag = 0);
// From the start of a file. 0 for one without a tag.
size_t tagOfNpy(std::string_view start);

}  // namespace pirc
