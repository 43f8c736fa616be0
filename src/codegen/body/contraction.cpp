#include "codegen/body/contraction.h"

#include <algorithm>

#include "ops/prim/groups.h"
#include "ops/prim/rounded_factors.h"
#include "support/error.h"

namespace pirc {
namespace {

void describeMatmul(Contraction& result, const Operation& op, const View& input,
                    const View& weights) {
  result.channelAxis = result.pixelAxes.back();
  result.pixelAxes.pop_back();
  result.channels = result.channelAxis.extent;
  result.depth = op.operand(0)->type.shape.back();
  result.inputDepthStride = input.strides.back();
  const bool isGrouped = op.is(prim::kGroupedMatmul);
  result.layout = isGrouped ? PackedLayout{prim::panelWidthOf(op)} : prim::Packing::of(op).layout;
  const size_t batchAxes = isGrouped ? 0 : weights.strides.size() - 3;
  result.panelStride = weights.strides[batchAxes];
  for (size_t axis = 0; axis < result.pixelAxes.size(); ++axis) {
    const DimExpr index = result.pixelAxes[axis].index;
    result.inputOffset = result.inputOffset + index * input.strides[axis];
    if (axis < batchAxes) {
      result.weightOffset = result.weightOffset + index * weights.strides[axis];
    }
  }
}

bool isPointwise(const WindowAxis& axis) {
  return axis.taps == 1 && axis.step == 1 && axis.pad == 0 && axis.inputSize == axis.outputSize;
}

void describeConv(Contraction& result, const Operation& op, const View& input,
                  const View& weights) {
  const prim::ConvGeometry geometry = prim::ConvGeometry::of(op);
  const Dims& filter = op.operand(1)->type.shape;
  result.channelAxis = result.pixelAxes[1];
  result.pixelAxes.erase(result.pixelAxes.begin() + 1);
  result.inputOffset = result.pixelAxes[0].index * input.strides[0];
  result.inputDepthStride = input.strides[1];
  const size_t firstTapAxis = result.isDepthwise ? 0 : 2;
  for (size_t i = 0; i < geometry.sizes.size(); ++i) {
    const DimExpr taps = filter[firstTapAxis + i];
    result.windows.push_back({taps.constant().value_or(1), geometry.strides[i],
                              geometry.dilations[i], geometry.pads[i],
                              op.operand(0)->type.shape[i + 2], result.pixelAxes[i + 1].extent,
                              input.strides[i + 2], weights.strides[firstTapAxis + i]});
  }
  if (result.isDepthwise) {
    invariant(result.inputDepthStride == 1, "a depthwise convolution's channels are not last");
    result.channels = result.channelAxis.extent;
    return;
  }
  result.groups = geometry.groups;
  result.channels = floorDiv(result.channelAxis.extent, result.groups);
  const prim::Packing packing = prim::Packing::of(op);
  result.layout = packing.layout;
  result.depth = packing.depth;
  result.weightGroupStride = weights.strides[0];
  result.panelStride = weights.strides[1];
  if (!std::ranges::all_of(result.windows, isPointwise)) return;
  for (size_t i = 0; i < result.windows.size(); ++i) {
    result.inputOffset =
        result.inputOffset + result.pixelAxes[i + 1].index * result.windows[i].inputStride;
  }
  result.windows.clear();
}

}  // namespace

bool WindowAxis::staysInside(int64_t pixels, int64_t lowest, int64_t highest) const {
  const Condition inside = allOf(
      {atLeast(start(0) + lowest, 0), atMost(start(outputSize - pixels) + highest, inputSize - 1)});
  return decide(inside).value_or(false);
}

Contraction::Contraction(const Operation& kernel, const ScalarBody& body,
                         std::span<const View> views)
    : types(prim::typesOf(*body.contraction)),
      roundsLeft(prim::roundsLeft(*body.contraction)),
      isDepthwise(body.contraction->is(prim::kDepthwiseConv)),
      hasSmallPairs(prim::hasSmallPairs(*body.contraction)),
      inputBuffer(operandPosition(kernel, body.contraction->operand(0)).value_or(-1)),
      weightBuffer(operandPosition(kernel, body.contraction->operand(1)).value_or(-1)),
      pixelAxes(body.axes) {
  invariant(inputBuffer >= 0 && weightBuffer >= 0, "a contraction's operand is not in memory");
  if (const Value* padding = prim::paddingOf(*body.contraction)) {
    paddingBuffer = operandPosition(kernel, padding);
  }
  if (body.contraction->is(prim::kGroupedMatmul)) {
    scaleBuffer = operandPosition(kernel, body.contraction->operand(2));
  }
  const auto describe = prim::isConvolution(*body.contraction) ? describeConv : describeMatmul;
  describe(*this, *body.contraction, views[inputBuffer], views[weightBuffer]);
}

ContractionTypes Contraction::roundedTypes() const {
  return {roundsLeft ? types.right : types.left, types.right, types.accumulator};
}

DimExpr Contraction::products() const {
  DimExpr count = depth;
  for (const WindowAxis& axis : windows) count = count * axis.taps;
  return count;
}

}  // namespace pirc
