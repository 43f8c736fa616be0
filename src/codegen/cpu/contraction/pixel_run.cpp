#include "codegen/cpu/contraction/pixel_run.h"

#include "codegen/body/index_symbols.h"
#include "support/text.h"

namespace pirc::cpu {

PixelRun::PixelRun(Contraction& contraction, ScalarBody& body, bool isInChain, bool mustBeRow)
    : outerAxes(contraction.pixelAxes) {
  chooseAxes(contraction, body, isInChain, mustBeRow);
  length = product(mapTo(axes, std::mem_fn(&Axis::extent)));
  isScattered = !isRow() || !hasFixedPixelStride(contraction);
}

void PixelRun::chooseAxes(Contraction& contraction, ScalarBody& body, bool isInChain,
                          bool mustBeRow) {
  // With less depth, working out where each scattered pixel's taps are would take too long.
  constexpr int64_t kDeep = 16;
  // Two of the tallest tiles.
  constexpr int64_t kShortRun = 24;
  const int64_t depth = contraction.depth.range().min;
  if (!mustBeRow && !contraction.windows.empty() && contraction.inputDepthStride == 1 &&
      depth >= kDeep) {
    return axes.swap(outerAxes);
  }
  axes = {outerAxes.back()};
  outerAxes.pop_back();
  const size_t fewestOuterAxes = isInChain ? 1 : 0;
  const auto canJoin = [&] {
    return contraction.windows.empty() && outerAxes.size() > fewestOuterAxes &&
           !contains(contraction.weightOffset.symbols(), outerAxes.back().index);
  };
  while (canJoin()) {
    const auto merged = body.merge(outerAxes.back(), axes[0], {&contraction.inputOffset, 1});
    if (!merged) break;
    axes = {*merged};
    outerAxes.pop_back();
  }
  // A run that may be short, as the batch of a transposed sequence is, goes on across the gaps.
  if (isInChain || mustBeRow || depth < 2 * kDeep) return;
  for (; canJoin() && axes.back().extent.range().min < kShortRun; outerAxes.pop_back()) {
    if (outerAxes.back().extent != 1) axes.insert(axes.begin(), outerAxes.back());
  }
}

bool PixelRun::hasFixedPixelStride(const Contraction& contraction) const {
  if (!contraction.windows.empty()) {
    return contraction.windows.back().inputStride.constant().has_value();
  }
  if (length == 1) return true;
  const std::optional<LinearForm> linear = linearIn(contraction.inputOffset, axes[0].index);
  return linear && linear->coefficient.constant();
}

Point PixelRun::outerPoint(const Dims& indices) const {
  Point point;
  for (size_t i = 0; i < outerAxes.size(); ++i) point = point.at(outerAxes[i].index, indices[i]);
  return point;
}

std::vector<Point> PixelRun::pixelsFrom(loop::Builder& builder, const Point& outer, DimExpr first,
                                        int count) const {
  if (isRow()) {
    return mapTo(sequence(0, count), [&](int64_t i) { return outer.at(axes[0].index, first + i); });
  }
  Dims position(axes.size());
  for (size_t axis = position.size(); axis-- > 0;) {
    const DimExpr extent = axes[axis].extent;
    position[axis] = builder.name(axis == 0 ? first : mod(first, extent));
    first = builder.name(floorDiv(first, extent));
  }
  std::vector<Point> pixels(count, outer);
  for (Point& pixel : pixels) {
    if (&pixel != pixels.data()) stepOn(builder, position);
    for (size_t axis = 0; axis < position.size(); ++axis) {
      pixel = pixel.at(axes[axis].index, position[axis]);
    }
  }
  return pixels;
}

void PixelRun::forPartsOf(loop::Builder& builder, const Band& band,
                          const std::function<void(const Part&)>& body) const {
  if (isImage()) return body({outerPoint({band.image}), band.begin, band.end, 0});
  band.forRows(builder, [&](DimExpr row, DimExpr begin, DimExpr end) {
    body({outerPoint({band.image, row}), begin, end, row * band.width + begin - band.begin});
  });
}

Point PixelRun::pixelAfter(const Band& band) const {
  return outerPoint({band.image, band.nextRow})
      .at(axes[0].index, isImage() ? band.end : band.nextColumn);
}

// Adds one with a carry from axis to axis, which saves the divisions.
void PixelRun::stepOn(loop::Builder& builder, Dims& position) const {
  using loop::Ref;
  Ref carry = builder.index(1);
  for (size_t axis = position.size(); axis-- > 0;) {
    const DimExpr extent = axes[axis].extent;
    if (extent == 1) continue;
    const Ref next = builder.apply(ScalarOp::Add, {builder.index(position[axis]), carry});
    const Ref wraps = builder.apply(ScalarOp::Equal, {next, builder.index(extent)});
    const Ref wrapped = builder.apply(ScalarOp::Select, {wraps, builder.index(0), next});
    position[axis] = builder.name(wrapped, rangeBetween(0, extent));
    carry = builder.cast(wraps, DType::Int64);
  }
}

}  // namespace pirc::cpu
