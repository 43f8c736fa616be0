#include "codegen/cpu/depthwise/tap_blocks.h"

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

DimExpr BlockShape::countFor(DimExpr rows) const {
  if (width == 1) return floorDiv(rows + height / 4, height);
  const DimExpr rest = mod(rows, height * width);
  return max(1 - max(rest - height, height - rest), 0);
}

std::vector<BlockShape> blockShapes(const WindowAxis& across, int64_t depth) {
  std::vector<BlockShape> shapes;
  for (int64_t width = 1; width <= depth; width *= 2) {
    shapes.push_back({depth / width, width, phasesOf(across, width)});
  }
  return shapes;
}

std::optional<int64_t> tapAt(const WindowAxis& window, int64_t column) {
  if (column < 0 || column > window.reach() || column % window.dilation != 0) return std::nullopt;
  return column / window.dilation;
}

}  // namespace pirc::cpu
