#include "codegen/cpu/composites.h"

#include "codegen/cpu/attention/schedule_attention.h"
#include "ops/composite.h"
#include "ops/prim/attention.h"

namespace pirc::cpu {
namespace {

struct CompositeSchedule {
  std::string_view op;
  // The instances that it can compute, at least about as fast as their decomposition.
  bool (*accepts)(const Operation&);
  DimExpr (*build)(const CompositeKernel&);
  // Null unless its tasks may leave partial results.
  DimExpr (*bytesOfPartials)(const Operation&) = nullptr;
  DimExpr (*buildMerge)(const CompositeKernel&) = nullptr;
};

constexpr CompositeSchedule kCompositeSchedules[] = {
    {prim::kAttention, acceptsAttention, scheduleAttention, bytesOfPartialAttention,
     scheduleAttentionMerge},
};

const CompositeSchedule* findSchedule(const Operation& composite) {
  const auto* found =
      std::ranges::find(kCompositeSchedules, composite.name(), &CompositeSchedule::op);
  return found == std::end(kCompositeSchedules) ? nullptr : found;
}

}  // namespace

bool hasSchedule(const Operation& composite) {
  const CompositeSchedule* schedule = findSchedule(composite);
  return schedule != nullptr && schedule->accepts(composite);
}

const Operation& CompositeKernel::composite() const { return *compositeIn(kernel); }

DimExpr scheduleComposite(const CompositeKernel& kernel) {
  const CompositeSchedule* schedule = findSchedule(kernel.composite());
  invariant(schedule != nullptr, "a composite was kept that has no schedule");
  return schedule->build(kernel);
}

DimExpr bytesOfPartials(const Operation& kernel) {
  const Operation* composite = compositeIn(kernel);
  if (composite == nullptr || kernel.result()->type.count() == 0) return 0;
  const auto bytesOf = findSchedule(*composite)->bytesOfPartials;
  return bytesOf != nullptr ? bytesOf(*composite) : 0;
}

DimExpr scheduleMerge(const CompositeKernel& kernel) {
  return findSchedule(kernel.composite())->buildMerge(kernel);
}

}  // namespace pirc::cpu
