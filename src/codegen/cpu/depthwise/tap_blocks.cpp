#include "codegen/cpu/depthwise/tap_blocks.h"

#include <bit>
#include <numeric>

#include "support/text.h"

namespace pirc::cpu {
namespace {

Ints phasesOf(const WindowAxis& window, int64_t width) {
  const int64_t grain = std::gcd(window.step, width);
  Ints phases;
  for (int64_t first = grain - width; first <= window.reach(); first += grain) {
    const auto hasTap = [&](int64_t column) { return tapAt(window, column).has_value(); };
    if (std::ranges::any_of(sequence(first, first + width), hasTap)) phases.push_back(first);
  }
  return phases;
}

}  // namespace

std::vector<BlockRows> cutIntoBlocks(std::span<const WindowAxis> windows, int64_t depth) {
  int64_t rows = 1;
  for (const WindowAxis& window : windows.first(windows.size() - 1)) rows *= window.taps;
  const int64_t rest = rows % depth;
  std::vector<BlockRows> parts;
  if (rows >= depth) parts.push_back({0, rows / depth, depth, 1, depth});
  if (rest > 0) {
    const auto height = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rest)));
    parts.push_back({rows - rest, 1, height, depth / height, rest});
  }
  for (BlockRows& part : parts) part.phases = phasesOf(windows.back(), part.width);
  return parts;
}

std::optional<int64_t> tapAt(const WindowAxis& window, int64_t column) {
  if (column < 0 || column > window.reach() || column % window.dilation != 0) return std::nullopt;
  return column / window.dilation;
}

}  // namespace pirc::cpu
