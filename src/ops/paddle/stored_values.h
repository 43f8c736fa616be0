// Numbers that an op holds in its attributes.
#pragma once

#include "ops/paddle/call.h"

namespace pirc::paddle {

// Each release has had its own names for the list of values.
inline constexpr std::string_view kStoredValueArguments =
    "int[] shape=[], float[] values=[], float[] fp16_values=[], float[] fp32_values=[], "
    "float[] fp64_values=[], int[] int32_values=[], int[] int64_values=[], int[] bool_values=[]";

Tensor storedValues(const Call& call, DType dtype);

// The Scalar `name`. Legacy files may give it, exactly, in the attribute `textName`.
Tensor scalarOrText(const Call& call, std::string_view name, std::string_view textName,
                    DType dtype);

}  // namespace pirc::paddle
