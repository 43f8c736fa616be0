// The words in a step's kind that say which narrow factors it multiplies, as in `int8 conv 3x3`.
#pragma once

#include <string_view>

namespace pirc {

inline constexpr std::string_view kInt8Kind = "int8", kBFloat16Kind = "bf16";

}  // namespace pirc
