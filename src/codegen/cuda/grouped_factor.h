#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cuda/kernel_writer.h"
#include "ops/prim/groups.h"

namespace pirc::cuda {

// Declares `right` as the `GroupedFactor` of device/groups.cuh.
void writeGroupedFactor(KernelWriter& out, const Contraction& contraction,
                        const prim::GroupFormat& format);

}  // namespace pirc::cuda
