#include "codegen/body/chain.h"

#include <ranges>

#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc {

bool isChain(const Operation& kernel) {
  return kernel.is(kKernelOp) && kernelBody(kernel).begin()->is(kKernelOp);
}

Chain::Chain(const Operation& chain, std::span<const View> views) {
  const Block& body = kernelBody(chain);
  const Dims& shape = body.begin()->result()->type.shape;
  std::tie(images, height, width) = std::tie(shape[0], shape[2], shape[3]);

  std::unordered_map<const Value*, View> places;
  Values outside = body.arguments();
  outside.push_back(body.back().operand(0));
  for (int i = 0; i < std::ssize(outside); ++i) {
    places[outside[i]] = {i, views[i].dtype, 0, views[i].strides, views[i].order};
  }
  for (const Operation& op : std::views::reverse(body)) {
    if (op.is(kYieldOp)) continue;
    const Type& type = op.result()->type;
    if (!places.contains(op.result())) {
      const int64_t pixel = chainedPixelStride(type);
      const auto buffer = static_cast<int>(views.size() + pixelBytes.size());
      places[op.result()] = {
          buffer, type.dtype, 0, {0, 1, type.shape[3] * pixel, pixel}, type.axisOrder()};
      pixelBytes.push_back(pixel * static_cast<int64_t>(sizeOf(type.dtype)));
    }
    if (!op.is(prim::kConcat)) continue;
    View part = places.at(op.result());
    for (const Value* operand : op.operands()) {
      places[operand] = part;
      part.offset = part.offset + operand->type.shape[1] * part.strides[1];
    }
  }
  for (const Operation& op : body) {
    if (!op.is(kKernelOp)) continue;
    stages.push_back(
        {&op, mapTo(op.operands(), [&](const Value* value) { return places.at(value); })});
    stages.back().views.push_back(places.at(op.result()));
  }
  findRing();
}

void Chain::findRing() {
  for (size_t i = 0; i < stages.size(); ++i) {
    const Operation& kernel = *stages[i].kernel;
    for (const Operation& op : kernelBody(kernel)) {
      if (!op.is(prim::kDepthwiseConv)) continue;
      const int operand = operandPosition(kernel, op.operand(0)).value();
      if (kernel.operand(operand)->definingOp() == nullptr) continue;
      ring = {&op, i, operand};
      markFeeders(kernel.operand(operand));
      const Dims& shape = op.result()->type.shape;
      std::tie(height, width) = std::tie(shape[2], shape[3]);
    }
  }
}

void Chain::markFeeders(const Value* value) {
  const Operation* op = value->definingOp();
  if (op == nullptr) return;
  if (op->is(kKernelOp)) std::ranges::find(stages, op, &Member::kernel)->feedsRing = true;
  for (const Value* operand : op->operands()) markFeeders(operand);
}

}  // namespace pirc
