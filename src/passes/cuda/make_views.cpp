#include <numeric>

#include "analysis/index_maps.h"
#include "ops/blocks.h"
#include "ops/builtin.h"
#include "ops/contractions.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "passes/cuda/fewer_launches.h"
#include "support/text.h"

namespace pirc {
namespace {

bool onlySlicesAndBroadcasts(const Operation& kernel) {
  return kernel.is(kKernelOp) && kernel.operands().size() == 1 &&
         std::ranges::all_of(kernelBody(kernel), [](const Operation& op) {
           return op.is(kYieldOp) || op.is(prim::kBroadcast) ||
                  (op.is(prim::kSlice) && prim::SliceSpec::of(op).step > 0);
         });
}

// Whether only kernels use the value's memory, and none of them changes it.
bool isOnlyRead(const Value* value) {
  return std::ranges::all_of(value->users(), [&](const Operation* user) {
    if (isAlias(*user) || user->is(prim::kSlice) || user->is(prim::kBroadcast)) {
      return isOnlyRead(user->result());
    }
    return user->is(kKernelOp) && updatedOperand(*user) != value;
  });
}

// Tiles read their left factor with any strides, as long as its vectors are whole.
bool isOnlyLeftFactor(const Value* value) {
  return std::ranges::all_of(value->users(), [&](const Operation* kernel) {
    if (!kernel->is(kKernelOp)) return false;
    const auto position = std::ranges::find(kernel->operands(), value) - kernel->operands().begin();
    const Value* argument = kernelBody(*kernel).arguments()[position];
    const Operation* user = argument->soleUser();
    return user != nullptr &&
           (user->is(prim::kPackedConv) || user->is(prim::kPackedMatmul) ||
            user->is(prim::kGroupedMatmul)) &&
           !contains(std::span(user->operands()).subspan(1), argument);
  });
}

bool canBeView(const Operation& kernel) {
  const Type& type = kernel.result()->type;
  const Dims index = symbolicIndex(type.shape);
  Element source = {kernelBody(kernel).back().operand(0), index};
  while (const std::optional<Element> before = source.beforeMap()) source = *before;
  const DimExpr offset = source.offset(source.tensor->type.strides());
  // The start of the source cannot be told from a tensor of its own.
  if (offset == Element{kernel.result(), index}.offset(type.strides())) return true;

  const Ints order = significantOrder(type);
  if (order.empty() || !isOnlyLeftFactor(kernel.result())) return false;
  constexpr int64_t kMostLanes = 8;
  const Congruence length = type.shape[order.back()].congruence();
  const int64_t lanes = std::gcd(std::gcd(length.modulus, length.remainder), kMostLanes);
  const DimExpr rowStart = offset - index[order.back()];
  return !rowStart.dependsOn(index[order.back()]) && mod(rowStart, lanes) == 0;
}

void inlineKernel(Operation& kernel) {
  const Block& body = kernelBody(kernel);
  ValueMap mapping = {{body.arguments()[0], kernel.operand(0)}};
  for (const Operation& op : body) {
    if (!op.is(kYieldOp)) kernel.block().clone(op, mapping, &kernel);
  }
  replaceOp(kernel, {mapping.at(body.back().operand(0))});
}

}  // namespace

void makeViews(Program& program) {
  forEachBlock(program, [](Block& block) {
    for (Operation* op : block.snapshot()) {
      if (onlySlicesAndBroadcasts(*op) && isOnlyRead(op->operand(0)) && isOnlyRead(op->result()) &&
          canBeView(*op)) {
        inlineKernel(*op);
      }
    }
  });
}

}  // namespace pirc
