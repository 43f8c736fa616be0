// Rounding of plain sizes, which are not negative.
#pragma once

#include <cstdint>

namespace pirc {

// How many pieces cover `total`.
constexpr int64_t piecesOf(int64_t total, int64_t piece) { return (total + piece - 1) / piece; }

}  // namespace pirc
