// The outer loops of inner_product_plan.h: as the tasks of a kernel, and as a stage of a chain.
#pragma once

#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/inner_product/inner_product_plan.h"

namespace pirc::cpu {

DimExpr scheduleInnerProducts(Scheduling& scheduling, const InnerProductPlan& plan);
std::unique_ptr<ChainStage> innerProductStage(Scheduling& scheduling, const InnerProductPlan& plan);

}  // namespace pirc::cpu
