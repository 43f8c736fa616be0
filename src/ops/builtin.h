// The structural ops.
//
//   builtin.parameter {name}   a stored weight
//   builtin.combine            tensors to a list
//   builtin.slice {index}      one tensor of a list
//   builtin.split              all tensors of a list
//   builtin.output {names}     ends a program
//   cf.yield                   ends a region
//   kernel.fused               one kernel: its region computes the result from its arguments
#pragma once

#include "ops/builder.h"

namespace pirc {

inline constexpr std::string_view kParameterOp = "builtin.parameter";
inline constexpr std::string_view kCombineOp = "builtin.combine";
inline constexpr std::string_view kListSliceOp = "builtin.slice";
inline constexpr std::string_view kListSplitOp = "builtin.split";
inline constexpr std::string_view kOutputOp = "builtin.output";
inline constexpr std::string_view kYieldOp = "cf.yield";
inline constexpr std::string_view kKernelOp = "kernel.fused";

void registerBuiltinOps(OpRegistry& registry);

Tensor combine(Builder& builder, const Tensors& elements);
Tensors elementsOf(Tensor list);

// The one block of a kernel.fused.
const Block& kernelBody(const Operation& kernel);

}  // namespace pirc
