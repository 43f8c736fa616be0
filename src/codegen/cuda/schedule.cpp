#include "codegen/cuda/schedule.h"

#include "codegen/body/chain.h"
#include "codegen/cuda/composites.h"
#include "codegen/cuda/narrow_indices.h"
#include "ops/builtin.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/prim.h"

namespace pirc::cuda {
namespace {

void addVariantsOf(Scheduling& scheduling) {
  const Operation& step = scheduling.kernel;
  if (step.is(prim::kCall)) return scheduleCall(scheduling);
  if (compositeIn(step) != nullptr) return scheduleComposite(scheduling);
  if (isChain(step)) {
    const bool isConcat = definedBy(kernelBody(step).back().operand(0), prim::kConcat) != nullptr;
    return isConcat ? scheduleConcat(scheduling) : schedulePoolChain(scheduling);
  }
  scheduling.body = scalarBodyOf(step, scheduling.views);
  const Operation* contraction = scheduling.body.contraction;
  if (product(extentsOf(scheduling.body.axes)) == 0) return;
  if (contraction == nullptr) return scheduleMap(scheduling);
  if (prim::paddingOf(*contraction) != nullptr) {
    unsupported("on a GPU, padding a convolution with other values than 0");
  }
  if (contraction->is(prim::kDepthwiseConv)) return scheduleDepthwise(scheduling);
  scheduleMatmul(scheduling);
}

}  // namespace

bool Scheduling::isReachable(const Condition& condition) const {
  const bool isCovered = !variants.empty() && decide(variants.back().condition) == true;
  return !isCovered && decide(condition) != false;
}

void Scheduling::add(Variant variant, const Condition& condition) {
  std::vector<Condition> parts;
  for (const Condition& whole : {condition, variant.condition}) {
    const bool isList = whole.kind == Condition::Kind::And;
    for (const Condition& part : isList ? whole.parts : std::vector{whole}) {
      if (decide(part) != true) parts.push_back(part);
    }
  }
  variant.condition = allOf(parts);
  if (isReachable(variant.condition)) variants.push_back(std::move(variant));
}

DimExpr powerOfTwoFor(DimExpr size, int64_t limit) {
  DimExpr power = 1;
  for (int64_t step = 1; step < limit; step *= 2) {
    power = power + step * min(max(size - step, 0), 1);
  }
  return power;
}

std::vector<Variant> schedule(const Operation& step, std::span<const View> views,
                              const Target& target) {
  if (step.result()->type.count() == 0) return {};
  Scheduling scheduling = {step, views, target};
  addVariantsOf(scheduling);
  return narrowIndices(std::move(scheduling.variants));
}

}  // namespace pirc::cuda
