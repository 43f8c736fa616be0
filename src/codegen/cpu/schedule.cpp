#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

ScheduledKernel schedule(const Operation& kernel, std::span<const View> views,
                         const VectorUnit& unit) {
  Scheduling scheduling = {kernel, views, unit, scalarBodyOf(kernel, views),
                           loop::Builder(static_cast<int>(views.size()))};
  DimExpr tasks = 0;
  if (kernel.result()->type.count() != 0) {
    tasks = scheduling.body.contraction != nullptr ? scheduleContraction(scheduling)
                                                   : scheduleMap(scheduling);
  }
  return {scheduling.builder.finish(), scheduling.builder.sizes(), tasks};
}

}  // namespace pirc::cpu
