// What the elementwise ops of two tensors share: their signature, and the legacy way to broadcast.
#pragma once

#include "ops/paddle/declaration.h"

namespace pirc::paddle {

// `x` and `y`, lined up as `axis` says.
std::pair<Tensor, Tensor> alignedOperands(const Call& call);

void declareBinary(Declarer& ops, std::string_view name, std::string legacyName,
                   const std::function<Tensor(Tensor, Tensor)>& function);

}  // namespace pirc::paddle
