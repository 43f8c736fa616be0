#pragma once

#include <cstdint>

namespace pirc::quantizer {

// A number below `bound` that looks random, and is the same for one `index` on every machine.
inline int64_t pseudorandomBelow(int64_t bound, uint64_t index) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t bits = (index + 1) * kGoldenRatio;
  bits = (bits ^ (bits >> 32)) * kGoldenRatio;
  return static_cast<int64_t>((bits ^ (bits >> 32)) % static_cast<uint64_t>(bound));
}

}  // namespace pirc::quantizer
