#include "codegen/cpu/depthwise/tap_blocks.h"

#include <numeric>

#include "support/text.h"

namespace pirc::cpu {
namespace {

Ints phasesOf(const WindowAxis& window, int64_t width) {
  const int64_t grain = std::gcd(window.step, width);
  Ints phases;
  for (int64_t first = grain - width; first <= window.reach(); first += grain) {
    const auto hasTap = [&](int64_t column) { return decide(hasTapAt(window, column)) == true; };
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

Condition hasTapAt(const WindowAxis& window, DimExpr column) {
  std::vector<Condition> parts = {atLeast(column, 0), atMost(column, window.reach()),
                                  equal(mod(column, window.dilation), 0)};
  std::erase_if(parts, [](const Condition& part) { return decide(part) == true; });
  return allOf(std::move(parts));
}

}  // namespace pirc::cpu
