#include <cmath>

#include "analysis/intervals.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// As far as the last few ops before it tell.
RealInterval boundsOf(const Value* value, int steps = 12) {
  const Operation* op = value->definingOp();
  if (op == nullptr || steps == 0) return {};
  const auto before = [&](const Value* operand) { return boundsOf(operand, steps - 1); };
  if (op->is(kConstant))
    return isLearned(*op) ? RealInterval() : RealInterval::of(constantValue(*op));
  if (op->find<IndexMap>() != nullptr || op->is(kGather) ||
      (op->is(kWindowReduce) && combinerOf(*op) == ScalarOp::Max)) {
    return before(op->operand(0));
  }
  if (op->is(kConcat)) {
    RealInterval all = before(op->operand(0));
    for (const Value* part : std::span(op->operands()).subspan(1)) all = all.joined(before(part));
    return all;
  }
  const std::optional<ScalarOp> scalarOp = scalarOpOf(op);
  if (scalarOp == ScalarOp::Quantize) {
    return {0, std::max(std::rint(before(op->operand(0)).high), 0.0)};
  }
  // These bound a value exactly, in any type.
  if (scalarOp != ScalarOp::Min && scalarOp != ScalarOp::Max && scalarOp != ScalarOp::Copy)
    return {};
  return intervalOf(*scalarOp, mapTo(op->operands(), before));
}

bool hasSevenBitInput(const Operation& op) {
  const Value* padding = paddingOf(op);
  return boundsOf(op.operand(0)).high <= INT8_MAX &&
         (padding == nullptr || boundsOf(padding).high <= INT8_MAX);
}

bool hasSmallWeightPairs(const Operation& op) {
  const Operation* weights = definedBy(op.operand(1), kConstant);
  if (weights == nullptr) return false;
  const std::string_view bytes = constantValue(*weights).bytes();
  for (size_t i = 0; i < bytes.size(); i += 2) {
    const int sum = static_cast<int8_t>(bytes[i]) + static_cast<int8_t>(bytes[i + 1]);
    if (std::abs(sum) * UINT8_MAX > INT16_MAX) return false;
  }
  return true;
}

}  // namespace

void markSmallPairs(Program& program) {
  constexpr ContractionTypes kBytes = {DType::UInt8, DType::Int8, DType::Int32};
  std::vector<Operation*> others;
  forEachBlock(program, [&](Block& block) {
    for (Operation& op : block) {
      if ((!op.is(kPackedConv) && !op.is(kPackedMatmul)) || typesOf(op) != kBytes ||
          Packing::of(op).layout.interleave == 1) {
        continue;
      }
      if (hasSevenBitInput(op)) {
        promiseSmallPairs(op);
      } else {
        others.push_back(&op);
      }
    }
  });
  // Only weights that were made so have small pairs in every layer. One layer that has them by
  // chance gets no code of its own, which would not fit retrained weights.
  if (std::ranges::all_of(others, [](const Operation* op) { return hasSmallWeightPairs(*op); })) {
    for (Operation* op : others) promiseSmallPairs(*op);
  }
}

}  // namespace pirc
