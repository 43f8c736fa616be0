#include "passes/generic/pack_weights.h"

#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

Tensor rowMajor(Tensor x) { return copyAs(x, sequence(0, x.rank())); }

Tensor withLastAxes(Tensor x, int64_t replaced, const Dims& last) {
  Dims shape(x.shape().begin(), x.shape().end() - replaced);
  shape.insert(shape.end(), last.begin(), last.end());
  return reshape(x, shape);
}

// [outer..., inner..., rows, columns] to [outer..., panels, inner..., groups of rows, group]. The
// last panel is filled up with copies of the last column, whose results are never stored.
Tensor packPanels(Tensor weights, int64_t outerAxes, const PackedLayout& layout) {
  const DimExpr panels = layout.panelsFor(weights.dim(-1));
  if (panels * layout.panelWidth != weights.dim(-1)) {
    weights = gather(weights, iota(weights.builder(), panels * layout.panelWidth), -1);
  }
  weights = moveAxis(withLastAxes(weights, 1, {panels, layout.panelWidth}), -2, outerAxes);
  return interleaveRows(weights, layout);
}

Tensor packMatmul(Factors factors, const PackedLayout& layout) {
  const DimExpr channels = factors.right.dim(-1);
  factors.right = packPanels(factors.right, factors.right.rank() - 2, layout);
  return packedMatmul(factors, layout, channels);
}

Tensor packConv(const Factors& factors, const ConvGeometry& geometry, const PackedLayout& layout) {
  auto [x, filter, accumulator, padding] = factors;
  if (geometry.groups > 1 && filter.dim(0) == geometry.groups && filter.dim(1) == 1) {
    const Tensor taps = rowMajor(moveAxis(dropAxes(filter, {1}), 0, -1));
    return depthwiseConv({copyAs(x, channelsLast(x.rank())), taps, accumulator, padding}, geometry);
  }
  // A picture's few planes are read where they lie, unless a dot product takes them together.
  // Many would thrash the cache.
  constexpr int64_t kFewChannels = 4;
  if (x.dim(1).range().max > kFewChannels || layout.interleave > 1) {
    x = copyAs(x, channelsLast(x.rank()));
  }

  Dims grouped = filter.shape();
  grouped[0] = floorDiv(grouped[0], geometry.groups);
  grouped.insert(grouped.begin(), geometry.groups);
  const Tensor byTap = moveAxis(moveAxis(reshape(filter, grouped), 2, -1), 1, -1);
  return packedConv({x, packPanels(byTap, 1, layout), accumulator, padding}, geometry, layout,
                    filter.dim(0));
}

Value* pack(Program& program, const Target& target, Operation& op) {
  if (!op.is(kMatmul) && !op.is(kConv)) return nullptr;
  Builder builder(program, op);
  const Factors factors = factorsOf(op, builder);
  const DimExpr depth = factors.right.dim(op.is(kConv) ? 1 : -2);
  const DimExpr columns = op.is(kConv) ? floorDiv(factors.right.dim(0), ConvGeometry::of(op).groups)
                                       : factors.right.dim(-1);
  const PackedLayout layout = target.packedLayout(typesOf(op), depth, columns);
  if (op.is(kMatmul)) return packMatmul(factors, layout).value();
  return packConv(factors, ConvGeometry::of(op), layout).value();
}

}  // namespace

Tensor interleaveRows(Tensor panels, const PackedLayout& layout) {
  if (layout.interleave == 1) return rowMajor(panels);
  const DimExpr groups = ceilDiv(panels.dim(-2), layout.interleave);
  Dims missing = panels.shape();
  missing.end()[-2] = groups * layout.interleave - panels.dim(-2);
  if (missing.end()[-2] != 0) {
    const Tensor zeros = broadcastTo(scalar(panels.builder(), panels.dtype(), 0), missing);
    panels = concat({panels, zeros}, panels.rank() - 2);
  }
  panels = withLastAxes(panels, 2, {groups, layout.interleave, layout.panelWidth});
  return rowMajor(
      withLastAxes(moveAxis(panels, -2, -1), 2, {layout.panelWidth * layout.interleave}));
}

void packWeights(Program& program, const Target& target) {
  rewriteEverywhere(program, {std::bind_front(pack, std::ref(program), std::cref(target))});
}

}  // namespace pirc
