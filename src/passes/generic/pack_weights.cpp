#include "passes/generic/pack_weights.h"

#include "analysis/weights.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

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

PackedLayout layoutFor(const Operation& op, const Target& target) {
  const Dims& right = op.operand(1)->type.shape;
  if (op.is(kMatmul)) return target.packedLayout(typesOf(op), right.end()[-2], right.back());
  return target.packedLayout(typesOf(op), right[1],
                             floorDiv(right[0], ConvGeometry::of(op).groups));
}

// The op before which to rearrange `weights` for their user. From within a branch or a loop, that
// is beside a constant itself, where `cse` finds what other blocks have made of it.
Operation& placeToRearrange(const Value* weights, Operation& user) {
  Operation* constant = weights->definingOp();
  if (!isWeightMatrix(weights) || &constant->block() == &user.block()) return user;
  const std::vector<Operation*> ops = constant->block().snapshot();
  return **std::next(std::ranges::find(ops, constant));
}

Value* transposeBesideWeights(Program& program, Operation& op) {
  if (!op.is(kTranspose)) return nullptr;
  Operation& place = placeToRearrange(op.operand(0), op);
  if (&place == &op) return nullptr;
  Builder builder(program, place);
  return transpose(builder(op.operand(0)), permutationOf(op)).value();
}

// The matmul whose right factor the value is, or null.
const Operation* matmulBy(const Value* matrix) {
  const auto found = std::ranges::find_if(matrix->users(), [&](const Operation* user) {
    return user->is(kMatmul) && user->operand(1) == matrix;
  });
  return found == matrix->users().end() ? nullptr : *found;
}

Value* gatherFromTranspose(Program& program, Operation& op) {
  if (!gathersWholeSlices(op, 0) || !isWeightMatrix(op.operand(0))) return nullptr;
  const auto isTied = [](const Operation* user) {
    return user->is(kTranspose) && permutationOf(*user) == Ints{1, 0} &&
           matmulBy(user->result()) != nullptr;
  };
  if (std::ranges::none_of(op.operand(0)->users(), isTied)) return nullptr;
  Builder builder(program, op);
  const Tensor columns = transpose(builder(op.operand(0)), {1, 0});
  const Tensor indices = reshape(builder(op.operand(1)), {op.result()->type.shape[0]});
  return transpose(gather(columns, indices, 1), {1, 0}).value();
}

// The gather packs the matrix as the matmul will, and `cse` keeps one of the two.
Value* gatherFromPanels(Program& program, const Target& target, Operation& op) {
  if (!gathersWholeSlices(op, 1) || !isWeightMatrix(op.operand(0))) return nullptr;
  const Operation* product = matmulBy(op.operand(0));
  if (product == nullptr) return nullptr;
  const PackedLayout layout = layoutFor(*product, target);
  Builder builder(program, op);
  const Tensor columns = clampedIndices(op, builder);
  Builder packer(program, placeToRearrange(op.operand(0), op));
  const Tensor panels = builder(packPanels(packer(op.operand(0)), 0, layout).value());
  // A column's interleaved steps lie side by side, as if they were neighbouring columns.
  const Tensor steps = alongAxis(iota(builder, layout.interleave), 2, 3);
  const Tensor places = alongAxis(columns, 0, 3) * static_cast<double>(layout.interleave) + steps;
  const Tensor rows =
      withLastAxes(gatherColumns(panels, places, 2), 2, {panels.dim(1) * layout.interleave});
  return transpose(slice(rows, 1, 0, op.operand(0)->type.shape[0]), {1, 0}).value();
}

Value* pack(Program& program, const Target& target, Operation& op) {
  if (!op.is(kMatmul) && !op.is(kConv)) return nullptr;
  Builder builder(program, op);
  Builder packer(program, placeToRearrange(op.operand(1), op));
  Factors factors = factorsOf(op, builder);
  factors.right = packer(op.operand(1));
  const PackedLayout layout = layoutFor(op, target);
  if (op.is(kMatmul)) return packMatmul(factors, layout).value();
  return packConv(factors, ConvGeometry::of(op), layout).value();
}

}  // namespace

Tensor rowMajor(Tensor x) { return copyAs(x, sequence(0, x.rank())); }

bool gathersWholeSlices(const Operation& op, int64_t axis) {
  return op.is(kGather) && op.result()->type.rank() == 2 && indexedAxes(op) == Ints{axis} &&
         op.operand(1)->type.shape[1 - axis] == 1;
}

Tensor clampedIndices(const Operation& gather, Builder& builder) {
  const Tensor indices = builder(gather.operand(1));
  const DimExpr size = gather.operand(0)->type.shape[indexedAxes(gather)[0]];
  return clamp(reshape(indices, {indices.type().count()}), 0,
               sizeAs(builder, DType::Int64, size - 1));
}

Tensor gatherColumns(Tensor panels, Tensor columns, int64_t laneAxis) {
  const auto width = static_cast<double>(*panels.dim(laneAxis).constant());
  if (columns.rank() == 1) columns = alongAxis(columns, 0, panels.rank());
  const Tensor panel = floorDivide(columns, width);
  return gather(panels, {panel, columns - panel * width}, {0, laneAxis});
}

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

void tieEmbeddings(Program& program) {
  rewriteEverywhere(program, {std::bind_front(gatherFromTranspose, std::ref(program)),
                              std::bind_front(transposeBesideWeights, std::ref(program))});
}

void packWeights(Program& program, const Target& target) {
  // Not as a pattern, since packing pads by such a gather too.
  forEachBlock(program, [&](Block& block) {
    for (Operation* op : block.snapshot()) {
      if (Value* gathered = gatherFromPanels(program, target, *op)) replaceOp(*op, {gathered});
    }
  });
  rewriteEverywhere(program, {std::bind_front(pack, std::ref(program), std::cref(target))});
}

}  // namespace pirc
