#include "codegen/cpu/schedule.h"

#include "codegen/body/chain.h"
#include "codegen/cpu/composites.h"
#include "codegen/cpu/depthwise/schedule_depthwise.h"
#include "codegen/cpu/gemm/gemm.h"
#include "codegen/cpu/groups/schedule_groups.h"
#include "codegen/cpu/inner_product/schedule_inner_product.h"
#include "ops/composite.h"
#include "ops/prim/groups.h"
#include "ops/prim/winograd.h"

namespace pirc::cpu {
namespace {

DimExpr buildLoops(const Operation& kernel, std::span<const View> views, const Core& core,
                   loop::Builder& builder) {
  if (kernel.result()->type.count() == 0) return 0;
  if (compositeIn(kernel) != nullptr) return scheduleComposite({kernel, views, core, builder});
  if (isChain(kernel)) return scheduleChain(kernel, views, core, builder);
  Scheduling scheduling = {kernel,  views,      core.unit, scalarBodyOf(kernel, views),
                           builder, core.caches};
  const Operation* contraction = scheduling.body.contraction;
  if (contraction == nullptr) return scheduleMap(scheduling);
  if (contraction->is(prim::kGroupedMatmul)) return scheduleGroups(scheduling);
  if (contraction->is(prim::kWinogradConv)) return scheduleWinograd(scheduling);
  if (isDepthwiseOfBytes(scheduling)) return scheduleDepthwise(scheduling);
  if (const auto plan = planInnerProducts(scheduling, /*isInChain=*/false)) {
    return scheduleInnerProducts(scheduling, *plan);
  }
  if (const std::optional<DimExpr> tasks = scheduleIntegerWinograd(scheduling)) return *tasks;
  if (isGemm(scheduling)) return scheduleGemm(scheduling);
  return scheduleContraction(scheduling);
}

}  // namespace

std::vector<ScheduledKernel> schedule(const Operation& kernel, std::span<const View> views,
                                      const Core& core) {
  const auto ownViews = views.first(kernel.operands().size() + 1);
  std::vector<ScheduledKernel> kernels;
  const auto add = [&](const std::function<DimExpr(loop::Builder&)>& build) {
    loop::Builder builder(static_cast<int>(views.size()));
    const DimExpr tasks = build(builder);
    kernels.push_back({builder.finish(), builder.sizes(), tasks, builder.grain()});
  };
  add([&](loop::Builder& builder) { return buildLoops(kernel, ownViews, core, builder); });
  if (views.size() > ownViews.size()) {
    add([&](loop::Builder& builder) { return scheduleMerge({kernel, ownViews, core, builder}); });
  }
  return kernels;
}

}  // namespace pirc::cpu
