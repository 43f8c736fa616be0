#include "passes/generic/linear_layers.h"

#include <algorithm>
#include <cmath>

#include "analysis/exact_uses.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"

namespace pirc {
namespace {

using namespace prim;

// Narrower weights could not hold their products with other constants. A tied embedding would be
// stored twice if they changed.
bool isLinearLayer(const Operation& op) {
  return isContraction(op) && !isPackedContraction(op) && isFloat(op.result()->type.dtype) &&
         definedBy(op.operand(1), kConstant) != nullptr &&
         typesOf(op).right == op.result()->type.dtype &&
         std::ranges::none_of(op.operand(1)->users(),
                              [](const Operation* user) { return user->is(kGather); });
}

Operation* privateContraction(const Value* value) {
  Operation* op = value->definingOp();
  return op != nullptr && value->users().size() == 1 && isLinearLayer(*op) ? op : nullptr;
}

}  // namespace

int64_t channelAxis(const Operation& contraction) {
  return contraction.is(kMatmul) ? contraction.result()->type.rank() - 1 : 1;
}

Value* finiteChannelConstant(Value* value, int64_t axis) {
  const Operation* spread = definedBy(value, kBroadcast);
  Value* source = spread != nullptr ? spread->operand(0) : value;
  const Operation* stored = definedBy(source, kConstant);
  if (stored == nullptr) return nullptr;
  const int64_t ownAxis = axis - (value->type.rank() - source->type.rank());
  if (source->type.count() != (ownAxis < 0 ? 1 : source->type.shape[ownAxis])) return nullptr;
  const std::vector<double> elements = prim::constantValue(*stored).reals();
  return std::ranges::all_of(elements, [](double x) { return std::isfinite(x); }) ? source
                                                                                  : nullptr;
}

std::optional<Linear> asLinear(const Value* value) {
  if (Operation* contraction = privateContraction(value)) return Linear{contraction};
  const Operation* sum = value->definingOp();
  if (scalarOpOf(sum) != ScalarOp::Add || value->users().size() != 1) return std::nullopt;
  for (const size_t side : {0, 1}) {
    Operation* contraction = privateContraction(sum->operand(side));
    if (contraction == nullptr) continue;
    if (Value* bias = finiteChannelConstant(sum->operand(1 - side), channelAxis(*contraction))) {
      return Linear{contraction, bias};
    }
  }
  return std::nullopt;
}

void rewriteLinearLayers(Program& program, const Pattern& pattern) {
  const ExactValues exact = valuesNeededExactly(program.body(), jumpsAtThreshold);
  bool changed = false;
  forEachBlock(program, [&](Block& block) {
    // Nothing is erased before the end, so the set's addresses stay its own.
    for (Operation* op : block.snapshot()) {
      if (!isLinearLayer(*op) || !typesOf(*op).isUniform() ||
          op->result()->type.dtype != DType::Float32 || exact.contains(op->result())) {
        continue;
      }
      if (Value* replacement = pattern(*op)) {
        if (replacement->name.empty()) replacement->name = op->result()->name;
        op->result()->replaceAllUsesWith(replacement);
        changed = true;
      }
    }
  });
  if (changed) foldConstants(program);
}

}  // namespace pirc
