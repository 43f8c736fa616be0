#include <cmath>

#include "analysis/levels.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

bool hasSevenBitInput(const Operation& op, const ShapeContext& shapes) {
  const Value* padding = paddingOf(op);
  return hasSevenBits(op.operand(0), shapes) &&
         (padding == nullptr || hasSevenBits(padding, shapes));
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
      if (hasSevenBitInput(op, program.shapes)) {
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
