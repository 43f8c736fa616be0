#include "codegen/cpu/winograd/patch_grid.h"

#include "codegen/body/index_symbols.h"
#include "support/text.h"

namespace pirc::cpu {

PatchGrid::PatchGrid(loop::Builder& builder, const Contraction& contraction, int64_t patch)
    : builder_(builder),
      patch_(patch),
      extents_({contraction.pixelAxes[0].extent, ceilDiv(contraction.pixelAxes[1].extent, patch),
                ceilDiv(contraction.pixelAxes[2].extent, patch)}) {}

Dims PatchGrid::cornerOf(DimExpr patch) {
  const DimExpr row = builder_.name(floorDiv(builder_.name(patch), extents_[2]));
  const DimExpr image = builder_.name(floorDiv(row, extents_[1]));
  return {image, (row - image * extents_[1]) * patch_, (patch - row * extents_[2]) * patch_};
}

void PatchGrid::forPatches(DimExpr first, DimExpr count,
                           const std::function<void(DimExpr, const Dims&)>& body) {
  const DimExpr length = extents_[2];
  const DimExpr lastRow = builder_.name(floorDiv(builder_.name(first + count - 1), length));
  builder_.loop(builder_.name(floorDiv(first, length)), lastRow + 1, 1, [&](DimExpr row) {
    const DimExpr image = builder_.name(floorDiv(row, extents_[1]));
    const DimExpr y = builder_.name(builder_.index(row - image * extents_[1]),
                                    rangeBetween(0, max(extents_[1], 2)));
    const DimExpr before = builder_.name(row * length - first);
    builder_.loop(max(-before, 0), min(count - before, length), 1,
                  [&](DimExpr x) { body(before + x, {image, y * patch_, x * patch_}); });
  });
}

DimExpr PatchGrid::inputOffset(const Contraction& slice, const Dims& corner, DimExpr row,
                               DimExpr column) const {
  return substitute(slice.inputOffset, Point().at(slice.pixelAxes[0].index, corner[0]).indices) +
         (slice.windows[0].start(corner[1]) + row) * slice.windows[0].inputStride +
         (slice.windows[1].start(corner[2]) + column) * slice.windows[1].inputStride;
}

loop::Refs PatchGrid::inputColumn(const Contraction& slice, const Dims& corner, DimExpr column,
                                  loop::Ref padding) {
  const WindowAxis& down = slice.windows[0];
  const WindowAxis& across = slice.windows[1];
  const DimExpr x = across.start(corner[2]) + column;
  return mapTo(sequence(0, patch_ + down.reach()), [&](int64_t row) {
    const DimExpr y = down.start(corner[1]) + row;
    const loop::Address at = builder_.address(builder_.buffer(slice.inputBuffer), slice.types.left,
                                              inputOffset(slice, corner, row, column));
    const loop::Ref inside = builder_.apply(
        ScalarOp::And, {builder_.within(y, down.inputSize), builder_.within(x, across.inputSize)});
    return builder_.apply(ScalarOp::Select, {inside, builder_.pointer(at), padding});
  });
}

}  // namespace pirc::cpu
